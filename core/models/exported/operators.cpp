#include "models/exported/operators.h"

#include <ATen/ScalarOps.h>
#include <ATen/ops/where.h>

#include <cmath>
#include <set>

#include "base/error.h"

namespace reprise::models::exported {
namespace {

/// Each takes the same arguments in the same order.
const std::map<std::string, std::string> stand_ins = {
    // Export drops a contiguous() that did nothing on its device, where strides may be others.
    {"view.default", "reshape.default"},
    {"_unsafe_view.default", "reshape.default"},
    {"_unsafe_index.Tensor", "index.Tensor"},
    {"_unsafe_index_put.default", "index_put.default"}};

const std::set<std::string> masked_fills = {"index_put.default", "index_put_.default",
                                            "masked_fill.Tensor", "masked_fill_.Tensor"};

/// From "add.Tensor" or "relu.default".
c10::OperatorHandle handle_of(const std::string& name) {
  const std::string overload = name.substr(name.find('.') + 1);
  const std::optional<c10::OperatorHandle> handle = c10::Dispatcher::singleton().findSchema(
      {"aten::" + name.substr(0, name.find('.')), overload == "default" ? "" : overload});
  if (!handle) throw InputError("it is unknown to this LibTorch");
  return *handle;
}

void require_harmless(const c10::FunctionSchema& schema) {
  const std::string name = schema.name().substr(schema.name().rfind(':') + 1);
  for (const c10::Argument& argument : schema.arguments()) {
    if (argument.name() == "filename" || name == "_print")
      throw InputError("it reads or writes a file, which no model may");
  }
  // These move a tensor's memory, or take indices and sizes on trust.
  constexpr std::array words = {"backward", "sparse", "nested",    "mkldnn", "cudnn",  "miopen",
                                "resize",   "_alias", "_unsafe",   "_test",  "_sobol", "_cufft",
                                "_helper",  "packed", "quantized", "_adam",  "_sgd",   "_impl"};
  if (name.starts_with("set_") || name == "set" ||
      std::ranges::any_of(words, [&](const char* word) { return name.contains(word); })) {
    throw InputError("it can reach memory outside its tensors, and is refused");
  }
}

/// For index_put and masked_fill. Both ask the host about a mask or a value on the device, and
/// `where` does not. Returns false for a call that is more than a choice.
bool fill_by_choosing(torch::jit::Stack& stack, bool in_place) {
  const at::Tensor self = stack[0].toTensor();
  const at::Tensor value = stack[2].toTensor();
  const bool has_indices = stack[1].isList();
  if (has_indices && (stack[1].toListRef().size() != 1 || stack[3].toBool())) return false;
  at::Tensor mask = (has_indices ? stack[1].toListRef()[0] : stack[1]).toTensor();
  if (mask.scalar_type() != at::kBool || value.dim() != 0) return false;
  while (has_indices && mask.dim() < self.dim()) mask = mask.unsqueeze(-1);
  const at::Tensor chosen = at::where(mask, value.to(self.scalar_type()), self);
  stack = {in_place ? self.copy_(chosen) : chosen};
  return true;
}

/// The index of the argument that a call writes into its first.
std::optional<int> written_argument(const c10::FunctionSchema& schema) {
  for (const char* name : {"value", "fill_value", "values", "source", "src"}) {
    const std::optional<int> index = schema.argumentIndexWithName(name);
    if (index && schema.arguments()[0].name() == "self" && schema.name() != "aten::copy_")
      return index;
  }
  return std::nullopt;
}

/// Export has settled each `x.dtype` and `finfo(x.dtype)` for fp32, and under autocast x may have
/// another type.
void fit_to_destination(c10::IValue& written, const c10::IValue& destination) {
  if (!destination.isTensor() || !destination.toTensor().is_floating_point()) return;
  const at::ScalarType type = destination.toTensor().scalar_type();
  if (written.isTensor() && written.toTensor().is_floating_point())
    written = written.toTensor().to(type);
  if (written.isDouble() && std::isfinite(written.toDouble()) && c10::isReducedFloatingType(type)) {
    const double most = type == at::kHalf ? double{std::numeric_limits<at::Half>::max()}
                                          : double{std::numeric_limits<at::BFloat16>::max()};
    written = std::clamp(written.toDouble(), -most, most);
  }
}

/// Wide enough for every int64.
using Number = long double;
using Numbers = std::vector<Number>;

Number floor_of_quotient(const Numbers& n) { return std::floor(n.at(0) / n.at(1)); }
int64_t bits_of(Number number) { return std::llround(number); }

const std::map<std::string, Number (*)(const Numbers&)> formulas = {
    {"_operator.add", [](const Numbers& n) { return n.at(0) + n.at(1); }},
    {"_operator.sub", [](const Numbers& n) { return n.at(0) - n.at(1); }},
    {"_operator.mul", [](const Numbers& n) { return n.at(0) * n.at(1); }},
    {"_operator.truediv", [](const Numbers& n) { return n.at(0) / n.at(1); }},
    {"_operator.floordiv", floor_of_quotient},
    {"_operator.mod", [](const Numbers& n) { return n.at(0) - floor_of_quotient(n) * n.at(1); }},
    {"_operator.pow", [](const Numbers& n) { return std::pow(n.at(0), n.at(1)); }},
    {"_operator.neg", [](const Numbers& n) { return -n.at(0); }},
    {"_operator.pos", [](const Numbers& n) { return n.at(0); }},
    {"_operator.abs", [](const Numbers& n) { return std::abs(n.at(0)); }},
    {"_operator.lshift", [](const Numbers& n) { return n.at(0) * std::exp2(n.at(1)); }},
    {"_operator.rshift", [](const Numbers& n) { return std::floor(n.at(0) / std::exp2(n.at(1))); }},
    {"_operator.and_",
     [](const Numbers& n) -> Number { return bits_of(n.at(0)) & bits_of(n.at(1)); }},
    {"_operator.or_",
     [](const Numbers& n) -> Number { return bits_of(n.at(0)) | bits_of(n.at(1)); }},
    {"_operator.eq", [](const Numbers& n) -> Number { return n.at(0) == n.at(1); }},
    {"_operator.ne", [](const Numbers& n) -> Number { return n.at(0) != n.at(1); }},
    {"_operator.lt", [](const Numbers& n) -> Number { return n.at(0) < n.at(1); }},
    {"_operator.le", [](const Numbers& n) -> Number { return n.at(0) <= n.at(1); }},
    {"_operator.gt", [](const Numbers& n) -> Number { return n.at(0) > n.at(1); }},
    {"_operator.ge", [](const Numbers& n) -> Number { return n.at(0) >= n.at(1); }},
    {"math.trunc", [](const Numbers& n) { return std::trunc(n.at(0)); }},
    {"math.floor", [](const Numbers& n) { return std::floor(n.at(0)); }},
    {"math.ceil", [](const Numbers& n) { return std::ceil(n.at(0)); }},
    {"torch.sym_int", [](const Numbers& n) { return std::trunc(n.at(0)); }},
    {"torch.sym_float", [](const Numbers& n) { return n.at(0); }},
    {"torch.sym_not", [](const Numbers& n) -> Number { return n.at(0) == 0; }},
    {"torch.sym_ite", [](const Numbers& n) { return n.at(0) != 0 ? n.at(1) : n.at(2); }},
    {"torch.sym_max", [](const Numbers& n) { return std::max(n.at(0), n.at(1)); }},
    {"torch.sym_min", [](const Numbers& n) { return std::min(n.at(0), n.at(1)); }},
    {"torch._sym_sqrt", [](const Numbers& n) { return std::sqrt(n.at(0)); }}};

}  // namespace

Operator find_operator(const std::string& target) {
  constexpr std::string_view aten = "torch.ops.aten.";
  if (!target.starts_with(aten))
    throw InputError("it is unknown; Reprise runs only PyTorch's own aten operators");
  const std::string name = target.substr(aten.size());
  const c10::OperatorHandle called =
      handle_of(stand_ins.contains(name) ? stand_ins.at(name) : name);
  require_harmless(called.schema());
  if (name == "binary_cross_entropy.default") {
    // Autocast on a GPU refuses it, so it gets fp32.
    return {called, [called](torch::jit::Stack& stack) {
              const c10::impl::ExcludeDispatchKeyGuard no_autocast(c10::autocast_dispatch_keyset);
              for (c10::IValue& value : stack) {
                const bool is_low =
                    value.isTensor() && c10::isReducedFloatingType(value.toTensor().scalar_type());
                if (is_low) value = value.toTensor().to(at::kFloat);
              }
              called.callBoxed(stack);
            }};
  }
  const bool fills = masked_fills.contains(name);
  const bool in_place = called.schema().is_mutable();
  const std::optional<int> written = written_argument(called.schema());
  return {handle_of(name), [=](torch::jit::Stack& stack) {
            if (written) fit_to_destination(stack[*written], stack[0]);
            if (!fills || !fill_by_choosing(stack, in_place)) called.callBoxed(stack);
          }};
}

Call find_arithmetic(const std::string& target, c10::TypeKind result) {
  if (!formulas.contains(target)) return {};
  return [formula = formulas.at(target), result](torch::jit::Stack& stack) {
    Numbers numbers;
    for (const c10::IValue& value : stack) {
      numbers.push_back(value.isDouble() ? value.toDouble()
                                         : static_cast<Number>(value.toScalar().toLong()));
    }
    const Number number = formula(numbers);
    TORCH_CHECK(result != c10::TypeKind::IntType || std::abs(number) < 0x1p63,
                "the result is no integer");
    stack = {result == c10::TypeKind::IntType    ? c10::IValue(bits_of(number))
             : result == c10::TypeKind::BoolType ? c10::IValue(number != 0)
                                                 : c10::IValue(static_cast<double>(number))};
  };
}

std::optional<c10::IValue> passed_as(c10::TypeKind kind, const c10::IValue& value) {
  const bool is_whole = value.isInt() || value.isBool();
  const bool is_number = is_whole || value.isDouble() || value.isComplexDouble();
  const auto only_if = [&](bool fits) { return fits ? std::optional(value) : std::nullopt; };
  switch (kind) {
    case c10::TypeKind::TensorType:
      if (is_number) return c10::IValue(at::native::wrapped_scalar_tensor(value.toScalar()));
      return value.isNone() ? std::optional<c10::IValue>(at::Tensor()) : only_if(value.isTensor());
    case c10::TypeKind::FloatType:
      if (is_whole) return c10::IValue(value.toScalar().toDouble());
      return only_if(value.isDouble());
    case c10::TypeKind::IntType:
      if (value.isBool()) return c10::IValue(value.toScalar().toLong());
      return only_if(value.isInt());
    case c10::TypeKind::BoolType:
      if (value.isInt()) return c10::IValue(value.toInt() != 0);
      return only_if(value.isBool());
    case c10::TypeKind::NumberType:
      return only_if(is_number);
    case c10::TypeKind::StringType:
      return only_if(value.isString());
    case c10::TypeKind::DeviceObjType:
      return only_if(value.isDevice());
    case c10::TypeKind::AnyType:
      return value;
    default:
      return std::nullopt;
  }
}

}  // namespace reprise::models::exported
