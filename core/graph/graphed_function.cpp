#include "graph/graphed_function.h"

#include <ATen/ops/empty_like.h>

#include <chrono>

#include "graph/blockers.h"
#include "profile/scope.h"

namespace reprise::graph {
namespace {

using run::ShapeState;
using run::StepMode;

/// Signatures beyond these share one row of the table, so that endless shapes cost no memory.
constexpr size_t most_signatures = 512;

bool share_address(const at::Tensor& a, const at::Tensor& b) {
  return a.data_ptr() == b.data_ptr();
}

CaptureFailure failure_of(const std::exception& error, const std::string& operation,
                          profile::Label label) {
  const std::string place = label == profile::Label{} ? "" : " " + profile::describe(label);
  if (dynamic_cast<const c10::OutOfMemoryError*>(&error)) {
    return {fmt::format("out of memory during {}{}", operation, place), memory_advice};
  }
  return {fmt::format("{} failed{}: {}", operation, place, brief_message(error)),
          "Check lists what blocks capture, by module."};
}

/// Refuses what a graph would fail on or silently bake in, and names the operator that fails.
void guard_capture(const OperatorCall& call, at::Device device) {
  if (const std::optional<run::Blocker> blocker = blocker_of(call, device)) {
    throw CaptureFailure(fmt::format("{} by {} {}", blocker->kind, blocker->operation,
                                     profile::describe(profile::current_label())),
                         blocker->advice);
  }
  try {
    call.proceed();
  } catch (const c10::Error& error) {
    throw failure_of(error, call.op.operator_name().name, profile::current_label());
  }
}

}  // namespace

std::string brief_message(const std::exception& error) {
  const auto* torch_error = dynamic_cast<const c10::Error*>(&error);
  if (!torch_error) return error.what();
  return torch_error->msg().substr(0, torch_error->msg().find('\n'));
}

GraphedFunction::GraphedFunction(GraphPool& pool, std::string name, Function function,
                                 std::optional<std::vector<size_t>> tensor_input_indices)
    : pool_(pool),
      name_(std::move(name)),
      function_(std::move(function)),
      tensor_input_indices_(std::move(tensor_input_indices)) {
  pool_.functions_.push_back(this);
}

GraphedFunction::~GraphedFunction() {
  std::erase(pool_.functions_, this);
  const bool had_graphs = graph_count() > 0;
  entries_.clear();
  // The allocator closes a pool with its last graph.
  if (had_graphs && !pool_.has_graphs()) pool_.device_.backend()->reset();
}

bool GraphedFunction::is_copied(size_t input) const {
  return !tensor_input_indices_ || std::ranges::contains(*tensor_input_indices_, input);
}

Tree GraphedFunction::with_copied(const Tree& inputs,
                                  const std::function<at::Tensor(const at::Tensor&)>& copy) const {
  const profile::Scope stage(profile::current_label().phase == profile::Phase::none
                                 ? profile::Phase::prepare
                                 : profile::current_label().phase);
  std::vector<Tree> items;
  items.reserve(inputs.size());
  for (size_t index = 0; index < inputs.size(); ++index) {
    items.push_back(is_copied(index) ? inputs[index].transformed(copy) : inputs[index]);
  }
  return Tree::list(std::move(items));
}

int64_t GraphedFunction::graph_count() const {
  return std::ranges::count_if(entries_, [](const auto& entry) { return !!entry.second.graph; });
}

bool GraphedFunction::has_graph_for(const Tree& inputs) const {
  const auto entry = entries_.find(inputs.signature());
  return entry != entries_.end() && entry->second.graph;
}

GraphedFunction::Entry& GraphedFunction::entry_for(const Tree& inputs) {
  std::string key = inputs.signature();
  if (entries_.size() >= most_signatures && !entries_.contains(key)) key.clear();
  const auto [entry, is_new] = entries_.try_emplace(key);
  if (is_new) {
    entry->second.shape = {.function = name_,
                           .inputs = key.empty() ? "all further shapes" : inputs.describe(),
                           .state = key.empty() ? ShapeState::over_cap : ShapeState::warming};
  }
  return entry->second;
}

GraphedFunction::Result GraphedFunction::operator()(const Tree& inputs, Wish wish) {
  if (wish == Wish::eager) return run_eagerly(inputs);
  Entry& entry = entry_for(inputs);
  const bool is_warm = wish == Wish::capture || entry.warm_calls >= pool_.limits_.warmup_calls;
  StepMode mode = StepMode::replay;
  if (wish != Wish::miss && entry.shape.state == ShapeState::warming && is_warm) {
    if (graph_count() < pool_.limits_.most_shapes) {
      capture(entry, inputs);
      mode = StepMode::capture;
    } else {
      entry.shape.state = ShapeState::over_cap;
    }
  }
  if (wish == Wish::miss || !entry.graph) {
    ++entry.shape.eager_calls;
    ++entry.warm_calls;
    return run_eagerly(inputs);
  }
  copy_inputs(entry, inputs);
  entry.graph->replay();
  ++entry.shape.replays;
  pool_.count_replay();
  return {entry.outputs, mode};
}

GraphedFunction::Result GraphedFunction::run_eagerly(const Tree& inputs) {
  pool_.replays_since_eager_ = 0;
  const at::Device device = pool_.device_.where();
  // The same layout as a graph's copy has, so that the same kernels run.
  return {function_(with_copied(inputs, [&](const at::Tensor& tensor) {
    if (tensor.device() == device && tensor.is_non_overlapping_and_dense()) return tensor;
    at::Tensor copy = at::empty_like(tensor, tensor.options().device(device));
    pool_.device_.transfer(copy, tensor);
    return copy;
  }))};
}

void GraphedFunction::copy_inputs(const Entry& entry, const Tree& inputs) const {
  std::vector<at::Tensor> targets;
  for (size_t input = 0; input < inputs.size(); ++input) {
    const std::vector<at::Tensor> captured = entry.inputs[input].tensors();
    if (is_copied(input)) {
      targets.insert(targets.end(), captured.begin(), captured.end());
    } else if (!std::ranges::equal(inputs[input].tensors(), captured, share_address)) {
      throw Error(
          "input {} of '{}' ({}) has moved since its capture; a tensor that is not in "
          "tensor_input_indices has to keep its address",
          input, name_, inputs[input].describe());
    }
  }
  auto target = targets.begin();
  // Through variable_data, the copy does not count as a change of what autograd saved.
  with_copied(inputs, [&](const at::Tensor& tensor) {
    pool_.device_.transfer(target->variable_data(), tensor.detach());
    return *target++;
  });
}

void GraphedFunction::capture(Entry& entry, const Tree& inputs) {
  Device& device = pool_.device_;
  const auto began = std::chrono::steady_clock::now();
  device.release_cached_memory();
  const int64_t bytes_before = device.reserved_bytes();
  profile::take_label_at_throw();
  std::optional<CaptureFailure> failure;
  try {
    entry.inputs = with_copied(inputs, [&](const at::Tensor& tensor) {
      return at::empty_like(tensor, tensor.options().device(device.where()));
    });
    // A backend that runs the function to learn its calls needs real values.
    copy_inputs(entry, inputs);
    entry.graph = device.backend()->capture([&] {
      const OperatorHook hook(
          [&](const OperatorCall& call) { guard_capture(call, device.where()); });
      entry.outputs = function_(entry.inputs);
    });
  } catch (const CaptureFailure& named) {
    failure = named;
  } catch (const std::exception& error) {
    if (device.is_lost()) throw;
    failure =
        failure_of(error, "capture", profile::take_label_at_throw().value_or(profile::Label{}));
  }
  if (failure) {
    entry = {.shape = entry.shape};
    entry.shape.state = ShapeState::failed;
    entry.shape.reason = failure->what();
    pool_.drop_graphs();
    throw CaptureFailure(*failure);
  }
  const std::chrono::duration<double, std::milli> took = std::chrono::steady_clock::now() - began;
  entry.shape.state = ShapeState::captured;
  entry.shape.nodes = entry.graph->nodes();
  entry.shape.bytes = std::max<int64_t>(device.reserved_bytes() - bytes_before, 0);
  entry.shape.capture_ms = took.count();
}

}  // namespace reprise::graph
