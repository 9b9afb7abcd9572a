#include "trace/steps.h"

#include <numeric>

namespace reprise::trace {
namespace {

bool name_has(const Trace& trace, SliceId slice, std::string_view text) {
  return trace.name(slice).find(text) != std::string::npos;
}

/// A copy to pageable memory holds the host until the GPU has caught up, as a sync does.
bool waits_for_gpu(const Trace& trace, SliceId call) {
  if (trace.kind(call) != Kind::runtime) return false;
  if (name_has(trace, call, "Synchronize")) return true;
  return name_has(trace, call, "Memcpy") &&
         std::ranges::any_of(trace.launched_by(call),
                             [&](SliceId copy) { return name_has(trace, copy, "-> Pageable"); });
}

Breakdown break_down(const Trace& trace, TimeRange window, int rank,
                     const std::vector<SliceId>& work) {
  std::vector<Nanos> sync_ends;
  for_each_slice(trace, window, rank, false, [&](SliceId call) {
    if (waits_for_gpu(trace, call)) sync_ends.push_back(trace.end(call));
  });
  std::ranges::sort(sync_ends);

  Breakdown parts;
  const auto add_gap = [&](TimeRange gap, Nanos launched) {
    if (gap.empty()) return;
    launched = std::clamp(launched, gap.begin, gap.end);
    const auto sync = std::ranges::lower_bound(sync_ends, gap.begin);
    const bool after_sync = sync != sync_ends.end() && *sync <= launched;
    (after_sync ? parts.idle_sync : parts.idle_launch) += launched - gap.begin;
    parts.idle_between += gap.end - launched;
  };
  Coverage compute;
  Coverage kernels;
  Coverage all;
  all.add({window.begin, window.begin});
  for (const SliceId slice : work) {
    const TimeRange range = trace.range(slice).clipped_to(window);
    const SliceId call = trace.launch_of(slice);
    add_gap({all.end(), range.begin}, call == no_slice ? window.begin : trace.end(call));
    if (trace.kind(slice) == Kind::kernel) compute.add(range);
    if (is_kernel(trace.kind(slice))) kernels.add(range);
    all.add(range);
  }
  add_gap({all.end(), window.end}, window.end);
  parts.compute = compute.length();
  parts.communication = kernels.length() - compute.length();
  parts.memory = all.length() - kernels.length();
  return parts;
}

}  // namespace

TimeRange step_window(const Trace& trace, size_t step) {
  const Step& own = trace.steps()[step];
  const Step* previous = step > 0 ? &trace.steps()[step - 1] : nullptr;
  const bool follows = previous && previous->rank == own.rank;
  const Nanos begin = follows ? std::max(previous->range().end, own.host.begin) : own.host.begin;
  return {begin, std::max(begin, own.range().end)};
}

Launches count_launches(const Trace& trace, std::span<const SliceId> work) {
  std::vector<SliceId> calls;
  for (const SliceId slice : work) {
    if (trace.launch_of(slice) != no_slice) calls.push_back(trace.launch_of(slice));
  }
  std::ranges::stable_sort(calls);
  calls.erase(std::ranges::unique(calls).begin(), calls.end());
  const auto replays = [&](SliceId call) { return name_has(trace, call, "GraphLaunch"); };
  return {std::ssize(calls), std::ranges::count_if(calls, replays)};
}

StepFigures step_figures(const Trace& trace, size_t step) {
  const Step& own = trace.steps()[step];
  StepFigures figures{step, own.number, own.rank, step_window(trace, step)};
  std::vector<SliceId> work;
  for_each_slice(trace, figures.window, own.rank, true, [&](SliceId slice) {
    if (is_gpu_work(trace.kind(slice))) work.push_back(slice);
  });
  std::ranges::stable_sort(work, {}, [&](SliceId slice) { return trace.start(slice); });
  figures.breakdown = break_down(trace, figures.window, own.rank, work);

  work.clear();
  for_each_slice(trace, {own.gpu.begin, own.gpu.end + 1}, own.rank, true, [&](SliceId slice) {
    if (trace.launch_of(slice) != no_slice && trace.step_of(slice) == step) work.push_back(slice);
  });
  const Launches launches = count_launches(trace, work);
  figures.gpu_events = std::ssize(work);
  figures.launch_calls = launches.calls;
  figures.graph_launches = launches.of_graphs;
  return figures;
}

std::optional<size_t> typical_step(const Trace& trace) {
  if (trace.steps().empty()) return std::nullopt;
  std::vector<size_t> steps(trace.steps().size());
  std::iota(steps.begin(), steps.end(), 0);
  std::ranges::sort(steps, {}, [&](size_t step) { return step_window(trace, step).length(); });
  return steps[(steps.size() - 1) / 2];
}

}  // namespace reprise::trace
