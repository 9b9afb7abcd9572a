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
  return {.phase = name.starts_with(backward_node) ? Phase::backward : Phase::none};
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
}

}  // namespace reprise::trace
