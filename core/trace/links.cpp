#include <charconv>

#include "trace/assembler.h"

namespace reprise::trace {
namespace {

template <typename Range, typename Projection>
void sort_if_needed(Range& range, Projection projection) {
  if (!std::ranges::is_sorted(range, {}, projection))
    std::ranges::stable_sort(range, {}, projection);
}

}  // namespace

void Assembler::link_by_correlation() {
  const auto correlation = &Correlated::value_type::first;
  sort_if_needed(calls_, correlation);
  sort_if_needed(work_, correlation);
  auto call = calls_.begin();
  for (const auto& [wanted, work] : work_) {
    while (call != calls_.end() && call->first < wanted) ++call;
    if (call != calls_.end() && call->first == wanted) trace_.launch_[work] = call->second;
  }
  calls_ = {};
  work_ = {};
}

/// The innermost slice at the end of an arrow.
SliceId Assembler::slice_at(const File& file, const FlowEnd& end) const {
  const auto lanes = file.placed.find(end.thread);
  if (lanes == file.placed.end()) return no_slice;
  const Nanos time = end.time + file.source.base_time;
  SliceId found = no_slice;
  for (const LaneId lane : lanes->second) {
    for (const Row row : trace_.lanes_[lane].rows) {
      for (const SliceId slice : trace_.overlapping(row, {time, time + 1})) {
        if (trace_.kind(slice) != Kind::instant) found = slice;
      }
    }
  }
  return found;
}

std::vector<std::pair<SliceId, SliceId>> Assembler::arrows(const File& file,
                                                           bool to_backward) const {
  std::unordered_map<uint64_t, const FlowEnd*> sources;
  for (const FlowEnd& end : file.flows) {
    if (end.to_backward == to_backward && end.is_source) sources[end.id] = &end;
  }
  std::vector<std::pair<SliceId, SliceId>> found;
  for (const FlowEnd& end : file.flows) {
    if (end.to_backward != to_backward || end.is_source || !sources.contains(end.id)) continue;
    const std::pair arrow(slice_at(file, *sources[end.id]), slice_at(file, end));
    if (arrow.first != no_slice && arrow.second != no_slice) found.push_back(arrow);
  }
  return found;
}

void Assembler::link_by_flows(const File& file) {
  for (const auto& [call, work] : arrows(file, false)) {
    if (is_gpu_work(trace_.kind(work)) && trace_.kind(call) == Kind::runtime) {
      trace_.launch_[work] = call;
    }
  }
}

void Assembler::index_gpu_work() {
  std::vector<SliceId>& work = trace_.gpu_work_;
  for (const Lane& lane : trace_.lanes_) {
    if (!trace_.holds_gpu_work(lane)) continue;
    for (const SliceId slice : lane.slices()) work.push_back(slice);
  }
  sort_if_needed(work, [&](SliceId slice) { return trace_.start(slice); });
  std::ranges::copy_if(work, std::back_inserter(trace_.by_launch_),
                       [&](SliceId slice) { return trace_.launch_[slice] != no_slice; });
  sort_if_needed(trace_.by_launch_, [&](SliceId slice) { return trace_.launch_[slice]; });
  const auto launch = [&](SliceId slice) { return trace_.launch_[slice]; };
  for (Lane& lane : trace_.lanes_) {
    const auto first =
        std::ranges::lower_bound(trace_.by_launch_, lane.slices().front(), {}, launch);
    lane.launches = first != trace_.by_launch_.end() && launch(*first) <= lane.slices().back();
  }
}

void Assembler::find_steps() {
  constexpr std::string_view prefix = "ProfilerStep#";
  std::vector<bool> names_step;
  names_step.reserve(trace_.strings_.size());
  for (const std::string& text : trace_.strings_) names_step.push_back(text.starts_with(prefix));
  for (const Lane& lane : trace_.lanes_) {
    if (lane.gpu) continue;
    for (const SliceId slice : lane.slices()) {
      if (!names_step[trace_.name_id(slice)]) continue;
      Step step{.rank = lane.rank,
                .slice = slice,
                .host = trace_.range(slice),
                .backlog_end = trace_.start(slice)};
      const std::string& name = trace_.name(slice);
      std::from_chars(name.data() + prefix.size(), name.data() + name.size(), step.number);
      trace_.steps_.push_back(step);
    }
  }
  std::ranges::sort(trace_.steps_, {},
                    [](const Step& step) { return std::pair(step.rank, step.host.begin); });
  for (const SliceId work : trace_.by_launch_) {
    const std::optional<size_t> index = trace_.step_of(work);
    if (!index) continue;
    TimeRange& gpu = trace_.steps_[*index].gpu;
    gpu = gpu == TimeRange{} ? trace_.range(work) : gpu.joined_with(trace_.range(work));
  }
  for (const Lane& lane : trace_.lanes_) {
    if (!trace_.holds_gpu_work(lane)) continue;
    const SliceIds work = lane.rows.front().slices();
    const auto first = std::ranges::find_if(work, [&](SliceId slice) {
      return trace_.launch_of(slice) != no_slice && trace_.step_of(slice);
    });
    if (first == work.begin() || first == work.end()) continue;
    Step& step = trace_.steps_[*trace_.step_of(*first)];
    step.backlog_end = std::max(step.backlog_end, trace_.end(*first - 1));
  }
}

}  // namespace reprise::trace
