#include "timeline/tracks.h"

#include <fmt/core.h>

#include "trace/steps.h"

namespace reprise::ui {
namespace {

using trace::ModuleId;
using trace::SliceId;

constexpr int deepest_band = 6;
constexpr size_t activity_parts = 2048;

/// A rank's kernels and copies or, in a trace without any, its outermost operators.
std::vector<SliceId> work_of(const trace::Trace& trace, int rank) {
  std::vector<SliceId> work;
  if (!trace.gpu_work().empty()) {
    std::ranges::copy_if(trace.gpu_work(), std::back_inserter(work), [&](SliceId slice) {
      return trace.ranks().size() == 1 || trace.lanes()[trace.lane_of(slice)].rank == rank;
    });
    return work;
  }
  trace::for_each_slice(trace, trace.range(), rank, false, [&](SliceId slice) {
    const SliceId outer = trace.parent(slice);
    const bool is_inner = outer != trace::no_slice && trace.kind(outer) == trace::Kind::op;
    if (trace.kind(slice) == trace::Kind::op && !is_inner) work.push_back(slice);
  });
  std::ranges::stable_sort(work, {}, [&](SliceId slice) { return trace.start(slice); });
  return work;
}

/// Joins neighbours with the same label. Depth 0 is the phase alone.
Track band_track(const trace::Trace& trace, const std::vector<SliceId>& work, int depth) {
  std::vector<ModuleId> at_depth(trace.modules().size());
  for (ModuleId id = 1; id < at_depth.size(); ++id) {
    const trace::Module& module = trace.modules()[id];
    at_depth[id] = module.depth == depth ? id : at_depth[module.parent];
  }
  Track track;
  bool is_open = false;
  for (const SliceId slice : work) {
    Band band{trace.range(slice), at_depth[trace.module_id(slice)], trace.phase(slice)};
    const bool has_label =
        depth == 0 ? band.phase != trace::Phase::none : band.module != trace::no_module;
    Band* last = track.bands.empty() ? nullptr : &track.bands.back();
    if (has_label && is_open && last->module == band.module && last->phase == band.phase) {
      last->range = last->range.joined_with(band.range);
    } else if (has_label) {
      // Work on several streams overlaps; the later label takes over.
      if (last) last->range.end = std::min(last->range.end, band.range.begin);
      track.bands.push_back(band);
    }
    // Bookkeeping between two operators of a module does not split its band.
    const bool is_aside =
        last && trace.module_id(slice) == trace::no_module && last->phase == band.phase;
    is_open = has_label || (is_open && is_aside);
  }
  return track;
}

TrackGroup band_group(const trace::Trace& trace, int rank, const std::vector<SliceId>& work) {
  TrackGroup group{"Phases and modules",
                   trace.ranks().size() > 1 ? fmt::format("rank {}", rank) : ""};
  Track steps;
  for (size_t index = 0; index < trace.steps().size(); ++index) {
    const trace::Step& step = trace.steps()[index];
    if (step.rank == rank)
      steps.bands.push_back({.range = step_window(trace, index), .step = step.number});
  }
  group.tracks.push_back(std::move(steps));
  for (int depth = 0; depth <= deepest_band; ++depth)
    group.tracks.push_back(band_track(trace, work, depth));
  std::erase_if(group.tracks, [](const Track& track) { return track.bands.empty(); });
  return group;
}

TrackGroup lane_group(const trace::Trace& trace, const trace::Lane& lane) {
  const std::string rank = trace.ranks().size() > 1 ? fmt::format("rank {}, ", lane.rank) : "";
  TrackGroup group{lane.name, rank + lane.process};
  group.holds_work = trace.gpu_work().empty() || trace.holds_gpu_work(lane);
  for (const trace::Row row : lane.rows) group.tracks.push_back({row});
  return group;
}

void add_activity(const trace::Trace& trace, const std::vector<SliceId>& work,
                  std::vector<float>& parts) {
  const double width = std::max(static_cast<double>(trace.range().length()), 1.0) / activity_parts;
  trace::Nanos covered = trace.range().begin;
  for (const SliceId slice : work) {
    const auto place = [&](trace::Nanos time) {
      return static_cast<double>(time - trace.range().begin) / width;
    };
    const double from = place(std::max(trace.start(slice), covered));
    const double to = std::min<double>(place(trace.end(slice)), activity_parts);
    covered = std::max(covered, trace.end(slice));
    for (auto part = static_cast<size_t>(from); static_cast<double>(part) < to && from < to;
         ++part) {
      const double inside = std::min(to, part + 1.0) - std::max<double>(from, part);
      parts[part] += static_cast<float>(inside / trace.ranks().size());
    }
  }
}

}  // namespace

LoadedTrace::LoadedTrace(trace::Trace loaded) : trace(std::move(loaded)), activity(activity_parts) {
  for (const int rank : trace.ranks()) {
    const std::vector<SliceId> work = work_of(trace, rank);
    add_activity(trace, work, activity);
    for (const bool gpu : {false, true}) {
      // The bands lie directly above the work that they label.
      if (gpu != trace.gpu_work().empty()) groups.push_back(band_group(trace, rank, work));
      for (const trace::Lane& lane : trace.lanes()) {
        if (lane.rank == rank && lane.gpu == gpu) groups.push_back(lane_group(trace, lane));
      }
    }
  }
  std::erase_if(groups, [](const TrackGroup& group) { return group.tracks.empty(); });
}

trace::TimeRange LoadedTrace::first_view() const {
  const std::optional<size_t> step = typical_step(trace);
  const trace::TimeRange range = step ? step_window(trace, *step) : trace.range();
  return {range.begin - range.length() / 50, range.end + range.length() / 50};
}

std::vector<Piece> pieces_of(const trace::Trace& trace, const Track& track, trace::TimeRange range,
                             trace::Nanos resolution) {
  std::vector<Piece> pieces;
  if (track.bands.empty()) {
    std::vector<trace::Block> blocks;
    trace.append_blocks(track.row, range, resolution, blocks);
    for (const trace::Block& block : blocks)
      pieces.push_back({block.range, block.longest, block.count});
    return pieces;
  }
  const auto end_of = [](const Band& band) { return band.range.end; };
  auto band = std::ranges::upper_bound(track.bands, range.begin, {}, end_of);
  while (band != track.bands.end() && band->range.begin < range.end) {
    const auto next = std::ranges::upper_bound(band + 1, track.bands.end(),
                                               band->range.begin + resolution, {}, end_of);
    pieces.push_back({.range = {band->range.begin, next[-1].range.end},
                      .count = static_cast<uint32_t>(next - band),
                      .band = &*band});
    band = next;
  }
  return pieces;
}

trace::SliceId slice_near(const trace::Trace& trace, trace::Row row, trace::Nanos time) {
  const trace::SliceIds slices = row.slices();
  const auto later = std::ranges::partition_point(
      slices, [&](trace::SliceId any) { return trace.end(any) <= time; });
  const trace::SliceId next = later == slices.end() ? slices.back() : *later;
  const bool is_earlier_nearer =
      next > row.first && time - trace.end(next - 1) < trace.start(next) - time;
  return is_earlier_nearer ? next - 1 : next;
}

trace::SliceId neighbour_of(const LoadedTrace& loaded, trace::SliceId slice, int right, int down) {
  std::vector<trace::Row> rows;
  for (const TrackGroup& group : loaded.groups) {
    for (const Track& track : group.tracks) {
      if (!track.row.slices().empty()) rows.push_back(track.row);
    }
  }
  const auto own = std::ranges::find_if(rows, [&](trace::Row row) { return row.holds(slice); });
  const int64_t place = own - rows.begin() + down;
  if (own == rows.end() || place < 0 || place >= std::ssize(rows)) return slice;
  if (down == 0) return own->holds(slice + right) ? slice + right : slice;
  return slice_near(loaded.trace, rows[place], loaded.trace.range(slice).middle());
}

}  // namespace reprise::ui
