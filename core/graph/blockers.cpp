#include "graph/blockers.h"

#include "profile/scope.h"

namespace reprise::graph {
namespace {

struct BlockerKind {
  const char* name;
  const char* advice;
};

constexpr BlockerKind host_read{
    "host read", "Keep the value on the device: select with where(), and read it after the step."};
constexpr BlockerKind dynamic_shape{
    "data-dependent shape", "Keep the full shape and mask it: multiply, or use where() or topk()."};
constexpr BlockerKind host_work{"host work",
                                "Make the tensor on the device, or pass it in with the batch."};

bool has_mask_index(const OperatorCall& call) {
  return std::ranges::any_of(tensors_in(call.arguments().slice(1, 1)), [](const at::Tensor& index) {
    return index.scalar_type() == at::kBool || index.scalar_type() == at::kByte;
  });
}

/// Where a call puts its result: the device that it is told, else that of its first tensor.
at::DeviceType destination_of(const OperatorCall& call, const std::vector<at::Tensor>& tensors) {
  for (const c10::IValue& argument : call.arguments()) {
    if (argument.isDevice()) return argument.toDevice().type();
  }
  return tensors.empty() ? at::kCPU : tensors.front().device().type();
}

std::optional<BlockerKind> kind_of(const OperatorCall& call, at::Device device) {
  const std::string& name = call.op.operator_name().name;
  const std::vector<at::Tensor> tensors = tensors_in(call.arguments());
  const bool reads_device = std::ranges::any_of(
      tensors, [&](const at::Tensor& tensor) { return tensor.device() == device; });
  if (reads_device && call.op.hasTag(at::Tag::data_dependent_output)) return host_read;
  // These two carry the tag always, but wait for the data only in one form.
  if (name == "aten::index") {
    return has_mask_index(call) ? std::optional(dynamic_shape) : std::nullopt;
  }
  if (name == "aten::repeat_interleave" && !call.arguments().back().isNone()) return std::nullopt;
  if (call.op.hasTag(at::Tag::dynamic_output_shape)) return dynamic_shape;

  const bool writes_device = destination_of(call, tensors) == device.type();
  if (call.op.hasTag(at::Tag::nondeterministic_seeded) && !writes_device) return host_work;
  if (name == "aten::copy_" || name == "aten::_to_copy") {
    const bool from_device = tensors.back().device() == device;
    if (from_device != writes_device) return from_device ? host_read : host_work;
  }
  return std::nullopt;
}

}  // namespace

std::optional<run::Blocker> blocker_of(const OperatorCall& call, at::Device device) {
  const std::optional<BlockerKind> kind = kind_of(call, device);
  if (!kind) return std::nullopt;
  const profile::Label label = profile::current_label();
  const std::string& name = call.op.operator_name().name;
  return run::Blocker{.kind = kind->name,
                      .module = profile::module_paths()[label.module],
                      .phase = std::string(to_string(label.phase)),
                      .operation = name == "aten::_local_scalar_dense" ? "aten::item" : name,
                      .count = 1,
                      .advice = kind->advice};
}

}  // namespace reprise::graph
