#include "base/text.h"
#include "trace/assembler.h"

namespace reprise::trace {
namespace {

constexpr std::string_view module_frame = "nn.Module: ";
constexpr std::string_view backward_node = "autograd::engine::evaluate_function";

/// What a scope's name adds to the labels of the work inside it.
struct ScopeMeaning {
  std::string module;
  Phase phase = Phase::none;
};

ScopeMeaning meaning_of_annotation(std::string name) {
  if (name.starts_with("ProfilerStep#")) return {};
  const std::vector<std::string> words = split(lowercase(name), "# ");
  if (words.size() == 1 && phase_named(words[0]) != Phase::none) {
    return {.phase = phase_named(words[0])};
  }
  const Phase phase = name.starts_with("Optimizer.") ? Phase::update : Phase::none;
  // A dot would split the name into two modules.
  std::ranges::replace(name, '.', '/');
  return {name, phase};
}

ScopeMeaning meaning_of(const std::string& name, Kind kind) {
  if (kind == Kind::annotation) return meaning_of_annotation(name);
  if (name.starts_with(module_frame)) return {name.substr(module_frame.size()), Phase::forward};
  // Traces from before PyTorch 1.10 hold these two as plain operators.
  if (name.starts_with("Optimizer.")) return {.phase = Phase::update};
  const bool is_backward = name.starts_with(backward_node) || name.ends_with("Backward") ||
                           name.ends_with("Backward0") || name.ends_with("::AccumulateGrad");
  return {.phase = is_backward ? Phase::backward : Phase::none};
}

}  // namespace

/// Parents come before their children, so one pass hands the labels down.
void Assembler::label_from_scopes(SliceIds slices, const std::vector<bool>& fixed) {
  for (const SliceId slice : slices) {
    const Kind kind = trace_.kind(slice);
    if (fixed[slice - slices.front()] || kind == Kind::gpu_annotation) continue;
    const SliceId from = is_gpu_work(kind) ? trace_.launch_of(slice) : trace_.parent(slice);
    ModuleId module = from == no_slice ? no_module : trace_.module_id(from);
    Phase phase = from == no_slice ? Phase::none : trace_.phase(from);
    if (kind == Kind::annotation || kind == Kind::python || kind == Kind::op) {
      const ScopeMeaning meaning = meaning_of(strings_[trace_.name_id(slice)], kind);
      if (!meaning.module.empty()) {
        const std::string& outer = trace_.modules_[module].path;
        module = module_named(outer.empty() ? meaning.module : outer + "." + meaning.module);
      }
      // A module that runs inside the loss or is recomputed in backward stays in that phase.
      const bool yields = meaning.phase == Phase::forward && phase != Phase::none;
      if (meaning.phase != Phase::none && !yields) phase = meaning.phase;
    }
    trace_.module_[slice] = module;
    if (!is_gpu_work(kind) || trace_.phase(slice) == Phase::none) trace_.phase_[slice] = phase;
  }
}

/// A stream's first work was often launched before the recording began. Steps repeat, so where the
/// same names follow in the same order one step later, their labels hold for it too.
void Assembler::label_by_repeat(const Lane& stream) {
  std::vector<SliceId> work(stream.slices().begin(), stream.slices().end());
  std::ranges::stable_sort(work, {}, [&](SliceId slice) { return trace_.start(slice); });
  const auto is_known = [&](SliceId slice) {
    return trace_.launch_of(slice) != no_slice || trace_.module_id(slice) != no_module;
  };
  const size_t count = std::ranges::find_if(work, is_known) - work.begin();
  // A few names alone could match by chance.
  if (count < 8) return;
  auto comparisons_left = 64 * std::ssize(work);
  for (size_t period = count; period + count <= work.size() && comparisons_left > 0; ++period) {
    // Layers repeat too, but under other module names.
    const size_t after = period + count;
    if (after < work.size() && (trace_.module_id(work[after]) != trace_.module_id(work[count]) ||
                                trace_.name_id(work[after]) != trace_.name_id(work[count]))) {
      continue;
    }
    size_t same = 0;
    while (same < count && trace_.name_id(work[same]) == trace_.name_id(work[period + same]))
      ++same;
    comparisons_left -= static_cast<ptrdiff_t>(same);
    if (same < count) continue;
    for (size_t index = 0; index < count; ++index) {
      const SliceId twin = work[period + index];
      trace_.module_[work[index]] = trace_.module_id(twin);
      trace_.phase_[work[index]] = trace_.phase(twin);
      trace_.report_.labelled_by_repeat +=
          trace_.module_id(twin) != no_module || trace_.phase(twin) != Phase::none;
    }
    return;
  }
}

void Assembler::infer_labels(const File& file, SliceIds slices) {
  std::vector<bool> fixed;
  for (const SliceId slice : slices) fixed.push_back(trace_.module_id(slice) != no_module);
  label_from_scopes(slices, fixed);

  const auto links = arrows(file, true);
  for (auto [forward, backward] : links) {
    // The arrow ends at the innermost slice that starts then, which may lie inside the node.
    for (SliceId outer = backward; outer != no_slice; outer = trace_.parent(outer)) {
      if (!strings_[trace_.name_id(outer)].starts_with(backward_node)) continue;
      backward = outer;
      break;
    }
    trace_.module_[backward] = trace_.module_id(forward);
    trace_.phase_[backward] = Phase::backward;
    fixed[backward - slices.front()] = true;
  }
  if (!links.empty()) label_from_scopes(slices, fixed);
  for (const Lane& lane : trace_.lanes_) {
    if (lane.rank == file.source.rank && trace_.holds_gpu_work(lane)) {
      label_by_repeat(lane);
    }
  }
}

}  // namespace reprise::trace
