#include "trace/trace.h"

#include <array>
#include <utility>

#include "base/text.h"

namespace reprise::trace {
namespace {

constexpr std::array<std::string_view, phase_count> phase_names = {
    "", "prepare", "forward", "loss", "backward", "reduce", "update"};

/// The first id in [first, last) for which `holds` is false, in time logarithmic in its distance.
template <typename Predicate>
SliceId gallop(SliceId first, SliceId last, Predicate holds, size_t stride = 1) {
  for (; stride < last - first && holds(first + stride - 1); stride *= 2) first += stride;
  const SliceIds rest(first, static_cast<SliceId>(std::min<size_t>(last, first + stride)));
  return first + (std::ranges::partition_point(rest, holds) - rest.begin());
}

}  // namespace

std::string_view to_string(Kind kind) {
  constexpr std::array<std::string_view, 11> names = {
      "other",   "operator", "annotation",    "python", "runtime", "gpu annotation",
      "instant", "kernel",   "communication", "memcpy", "memset"};
  return names[std::to_underlying(kind)];
}

std::string_view to_string(Phase phase) { return phase_names[std::to_underlying(phase)]; }

Phase phase_named(std::string_view name) {
  const auto* const found = std::ranges::find(phase_names, name);
  return found == phase_names.end() ? Phase::none : static_cast<Phase>(found - phase_names.begin());
}

std::string short_name(std::string_view name) {
  if (name.starts_with("nccl")) return std::string(name.substr(0, name.find('(')));
  if (!name.contains("::") && !name.starts_with("void ")) {
    return std::string(name);
  }
  if (name.find_first_of("<(") == std::string_view::npos) return std::string(name);
  // The last identifier outside all brackets is the function's own name.
  std::string_view own;
  int depth = 0;
  size_t word = 0;
  for (size_t at = 0; at < name.size(); ++at) {
    const char letter = name[at];
    const bool opens = letter == '<' || letter == '(';
    if (opens && depth++ == 0 && at > word) own = name.substr(word, at - word);
    if (letter == '>' || letter == ')') --depth;
    if (opens || letter == '>' || letter == ')' || letter == ':' || letter == ' ') word = at + 1;
  }
  if (own.empty()) return std::string(name);
  // ATen's and CUTLASS's generic kernels say what they do only in their template arguments.
  const std::string_view arguments = name.substr(own.data() + own.size() - name.data());
  if (own.ends_with("elementwise_kernel") || own == "Kernel" || own == "Kernel2") {
    for (const std::string& part : split(arguments, "<>(),: ")) {
      const bool tells = part.contains("unctor") || part.ends_with("_cuda") ||
                         part.ends_with("_kernel") || part.ends_with("_kernel_impl") ||
                         part.starts_with("cutlass_");
      const bool wraps = part.ends_with("naryFunctor") || part.starts_with("gpu_kernel");
      if (tells && !wraps) return std::string(own) + "<" + part + ">";
    }
  }
  return std::string(own);
}

LaneId Trace::lane_of(SliceId slice) const {
  const auto before = [&](const Lane& lane) { return lane.rows.back().last <= slice; };
  return std::ranges::partition_point(lanes_, before) - lanes_.begin();
}

std::span<const SliceId> Trace::launched_by(SliceId call) const {
  return std::ranges::equal_range(by_launch_, call, {},
                                  [&](SliceId work) { return launch_[work]; });
}

std::optional<size_t> Trace::step_of(SliceId slice) const {
  const std::pair key(rank_of(slice), start_[launch_[slice] == no_slice ? slice : launch_[slice]]);
  const auto after = std::ranges::upper_bound(
      steps_, key, {}, [](const Step& step) { return std::pair(step.rank, step.host.begin); });
  if (after == steps_.begin()) return std::nullopt;
  const Step& step = after[-1];
  if (step.rank != key.first || !step.host.contains(key.second)) return std::nullopt;
  return after - 1 - steps_.begin();
}

bool Trace::is_within(ModuleId module, ModuleId ancestor) const {
  while (module > ancestor) module = modules_[module].parent;
  return module == ancestor;
}

SliceIds Trace::overlapping(Row row, TimeRange range) const {
  const SliceId first = gallop(row.first, row.last, [&](SliceId slice) {
    return end_[slice] <= range.begin && start_[slice] < range.begin;
  });
  return SliceIds(
      first, gallop(first, row.last, [&](SliceId slice) { return start_[slice] < range.end; }));
}

SliceId Trace::longest_between(SliceId first, SliceId last) const {
  SliceId best = first;
  for (size_t level = 0; first < last; ++level, first /= 16, last /= 16) {
    const auto consider = [&](SliceId index) {
      const SliceId slice = level == 0 ? index : longest_[level - 1][index];
      if (duration(slice) > duration(best)) best = slice;
    };
    // Among hundreds of slices in one pixel, the few at its edges are not worth a cache miss each.
    if (last - first >= 32) {
      first += 15;
      continue;
    }
    while (first < last && first % 16 != 0) consider(first++);
    while (first < last && last % 16 != 0) consider(--last);
  }
  return best;
}

void Trace::append_blocks(Row row, TimeRange range, Nanos resolution,
                          std::vector<Block>& blocks) const {
  const SliceIds visible = overlapping(row, range);
  const SliceId last = *visible.begin() + visible.size();
  for (SliceId first = *visible.begin(); first < last;) {
    SliceId next = first + 1;
    if (duration(first) < resolution) {
      // A pixel holds about as many slices as the one before it.
      const size_t guess = blocks.empty() ? 1 : blocks.back().count + blocks.back().count / 8;
      next = gallop(
          next, last, [&](SliceId id) { return start_[id] - start_[first] < resolution; }, guess);
      if (duration(next - 1) >= resolution) --next;
    }
    blocks.push_back(
        {{start_[first], end_[next - 1]}, first, next - first, longest_between(first, next)});
    first = next;
  }
}

std::vector<SliceId> Trace::search(std::string_view text) const {
  const std::string wanted = lowercase(text);
  const auto matches = [&](const std::string& candidate) {
    return lowercase(candidate).contains(wanted);
  };
  std::vector<char> names(strings_.size());
  std::vector<char> paths(modules_.size());
  std::ranges::transform(strings_, names.begin(), matches);
  std::ranges::transform(modules_, paths.begin(), matches, &Module::path);
  std::vector<SliceId> found;
  for (const SliceId slice : slices()) {
    if (names[name_[slice]] || paths[module_[slice]]) found.push_back(slice);
  }
  std::ranges::stable_sort(found, {}, [&](SliceId slice) { return start_[slice]; });
  return found;
}

}  // namespace reprise::trace
