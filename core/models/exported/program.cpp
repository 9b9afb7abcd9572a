#include "models/exported/program.h"

#include <ATen/autocast_mode.h>
#include <c10/core/GradMode.h>

#include <deque>

#include "base/error.h"
#include "graph/graphed_function.h"
#include "profile/scope.h"

namespace reprise::models::exported {
namespace {

using Frame = std::vector<c10::IValue>;

/// Keeps the scopes of the running instruction's modules open.
class OpenModules {
 public:
  OpenModules() = default;
  OpenModules(const OpenModules&) = delete;
  OpenModules& operator=(const OpenModules&) = delete;
  ~OpenModules() { move_to({}); }

  void move_to(std::span<const std::string> modules) {
    const size_t shared = std::ranges::mismatch(modules, names_).in1 - modules.begin();
    while (scopes_.size() > shared) scopes_.pop_back();
    for (const std::string& name : modules.subspan(shared)) scopes_.emplace_back(name);
    names_ = modules;
  }

 private:
  std::span<const std::string> names_;
  std::deque<profile::Scope> scopes_;
};

/// Sets this thread's gradient mode and autocast, and puts them back.
class OpenRegion {
 public:
  OpenRegion(at::DeviceType device, at::ScalarType precision)
      : device_(device), precision_(precision) {
    // A cached copy of a weight would be baked into a graph.
    at::autocast::set_autocast_cache_enabled(false);
  }
  OpenRegion(const OpenRegion&) = delete;
  OpenRegion& operator=(const OpenRegion&) = delete;
  ~OpenRegion() { move_to({.autocast = at::kFloat}); }

  void move_to(const Region& region) {
    c10::GradMode::set_enabled(has_gradients_ && region.has_gradients);
    const at::ScalarType type = region.autocast.value_or(precision_);
    if (std::exchange(autocast_, type) == type) return;
    at::autocast::set_autocast_enabled(device_, type != at::kFloat);
    if (type != at::kFloat) at::autocast::set_autocast_dtype(device_, type);
  }

 private:
  at::DeviceType device_;
  at::ScalarType precision_;
  bool has_gradients_ = c10::GradMode::is_enabled();
  at::ScalarType autocast_ = at::kFloat;
};

c10::IValue fetch(const Operand& operand, const Frame& frame) {
  if (operand.slot) {
    std::optional<c10::IValue> value = passed_as(operand.kind, frame[*operand.slot]);
    TORCH_CHECK(value, "an argument has the wrong type");
    return std::move(*value);
  }
  if (operand.items.empty()) return operand.constant;
  c10::impl::GenericList list(operand.item_type);
  for (const Operand& item : operand.items) list.push_back(fetch(item, frame));
  return list;
}

void deposit(const Operand& result, const c10::IValue& value, Frame& frame) {
  if (result.slot) frame[*result.slot] = value;
  for (size_t index = 0; index < result.items.size(); ++index)
    deposit(result.items[index], value.toList().get(index), frame);
}

/// Returns how many of the next instructions to leave out.
size_t execute(const Instruction& instruction, Frame& frame) {
  torch::jit::Stack stack;
  stack.reserve(instruction.arguments.size());
  for (const Operand& argument : instruction.arguments) stack.push_back(fetch(argument, frame));
  instruction.call(stack);
  for (size_t index = 0; index < instruction.results.size(); ++index)
    deposit(instruction.results[index], stack.at(index), frame);
  for (const Slot slot : instruction.last_uses) frame[slot] = {};
  return instruction.skip && !stack.at(0).toBool() ? *instruction.skip : 0;
}

}  // namespace

std::vector<at::Tensor> Program::run(const std::vector<at::Tensor>& stored_tensors,
                                     const std::vector<at::Tensor>& input_tensors,
                                     at::ScalarType precision) const {
  Frame frame(slot_count);
  for (size_t index = 0; index < stored.size(); ++index)
    frame[stored[index].slot] = stored_tensors.at(index);
  for (size_t index = 0; index < inputs.size(); ++index)
    frame[inputs[index].slot] = input_tensors.at(index);

  OpenModules modules;
  OpenRegion region(device.type(), precision);
  for (size_t next = 0; next < instructions.size(); ++next) {
    const Instruction& instruction = instructions[next];
    modules.move_to(instruction.modules);
    region.move_to(instruction.region);
    try {
      next += execute(instruction, frame);
    } catch (const c10::OutOfMemoryError&) {
      throw;
    } catch (const graph::CaptureFailure&) {
      throw;
    } catch (const std::exception& error) {
      throw InputError("{}: {} failed {}: {}{}", file, instruction.name,
                       profile::describe(profile::current_label()), graph::brief_message(error),
                       precision == at::kFloat ? "" : "; if types clash, set precision to fp32");
    }
  }
  std::vector<at::Tensor> results;
  results.reserve(outputs.size());
  for (const Output& output : outputs) results.push_back(frame[output.slot].toTensor());
  return results;
}

}  // namespace reprise::models::exported
