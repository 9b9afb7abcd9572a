#include "models/exported/operands.h"

namespace reprise::models::exported {
namespace {

double read_float(const Json& value) {
  constexpr double infinity = std::numeric_limits<double>::infinity();
  if (value == "NaN") return std::numeric_limits<double>::quiet_NaN();
  return value == "Infinity" ? infinity : value == "-Infinity" ? -infinity : value.get<double>();
}

c10::IValue read_constant(const std::string& kind, const Json& value) {
  if (kind == "as_none") return {};
  if (kind == "as_int") return value.get<int64_t>();
  if (kind == "as_float") return read_float(value);
  if (kind == "as_bool") return value.get<bool>();
  if (kind == "as_string") return value.get<std::string>();
  if (kind == "as_scalar_type") return element_type(value);
  if (kind == "as_device") return at::Device(at::kCPU);
  if (kind == "as_layout" && value == 7) return at::kStrided;
  if (kind == "as_complex")
    return c10::complex<double>(read_float(value.at("real")), read_float(value.at("imag")));
  constexpr std::array formats = {at::MemoryFormat::Contiguous, at::MemoryFormat::ChannelsLast,
                                  at::MemoryFormat::ChannelsLast3d, at::MemoryFormat::Preserve};
  if (kind == "as_memory_format" && value >= 1 && value <= formats.size())
    return formats[value.get<size_t>() - 1];
  throw InputError("Reprise does not take its argument {:.40}", kind);
}

/// The schema's unions are objects with one member, which is named for the kind.
Json::const_iterator only_member(const Json& choice) {
  if (!choice.is_object() || choice.size() != 1) throw InputError("an argument is damaged");
  return choice.begin();
}

Operand read_item(const std::string& kind, const Json& value, const SlotOf& slot_of) {
  if (kind == "as_tensor") return {.slot = slot_of(value.at("name"))};
  if (kind != "as_optional_tensor" && !kind.starts_with("as_sym_"))
    return {read_constant(kind, value)};
  const auto inner = only_member(value);
  if (inner.key() == "as_name") return {.slot = slot_of(*inner)};
  if (inner.key() == "as_tensor") return {.slot = slot_of(inner->at("name"))};
  return {read_constant(inner.key(), *inner)};
}

Operand fit_to_type(Operand operand, c10::TypePtr type, const c10::Argument& argument) {
  const auto misfit = [&] { return InputError("its {} has the wrong type", argument.name()); };
  const bool is_list = operand.item_type != nullptr;
  if (const auto optional = type->cast<c10::OptionalType>()) {
    if (!is_list && !operand.slot && operand.constant.isNone()) return operand;
    type = optional->getElementType();
  }
  const auto list_type = type->cast<c10::ListType>();
  if (!list_type) {
    if (is_list) throw misfit();
    if (operand.slot) return {.slot = operand.slot, .kind = type->kind()};
    std::optional<c10::IValue> value = passed_as(type->kind(), operand.constant);
    if (!value) throw misfit();
    return {std::move(*value)};
  }
  if (operand.constant.isList()) return operand;
  Operand list{.item_type = list_type->getElementType()};
  // One number stands for all of an int[2].
  list.items = is_list ? std::move(operand.items) : std::vector(argument.N().value_or(1), operand);
  for (Operand& item : list.items) item = fit_to_type(std::move(item), list.item_type, argument);
  if (!slots_in(list).empty()) return list;
  c10::impl::GenericList constants(list.item_type);
  for (const Operand& item : list.items) constants.push_back(item.constant);
  return {constants};
}

}  // namespace

Operand read_operand(const Json& argument, const SlotOf& slot_of) {
  const auto member = only_member(argument);
  const std::string& kind = member.key();
  if (!member->is_array()) return read_item(kind, *member, slot_of);
  Operand list{.item_type = c10::AnyType::get()};
  // A list's kind is the plural of its items'.
  for (const Json& item : *member)
    list.items.push_back(read_item(kind.substr(0, kind.size() - 1), item, slot_of));
  return list;
}

Operand fit_operand(Operand operand, const c10::Argument& argument) {
  return fit_to_type(std::move(operand), argument.type(), argument);
}

std::vector<Slot> slots_in(const Operand& operand) {
  std::vector<Slot> slots;
  if (operand.slot) slots.push_back(*operand.slot);
  for (const Operand& item : operand.items) {
    if (item.slot) slots.push_back(*item.slot);
  }
  return slots;
}

}  // namespace reprise::models::exported
