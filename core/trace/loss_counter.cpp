#include "trace/loss_counter.h"

#include <fmt/core.h>

#include "trace/source_line.h"

namespace reprise::trace {
namespace {

/// What the host can be busy with while the GPU waits for it.
std::optional<Cause> cause_named(std::string_view name) {
  const auto has = [&](std::string_view text) { return name.contains(text); };
  if (has("__next__") && (has("DataLoader") || has("dataloader.py"))) return Cause::data_loader;
  if (name == "## data_load ##") return Cause::data_loader;
  for (const std::string_view call : {"Malloc", "Free", "HostAlloc", "HostMalloc", "FreeHost"}) {
    const size_t prefix = name.starts_with("cuda") ? 4 : name.starts_with("hip") ? 3 : 0;
    if (prefix > 0 && name.substr(prefix) == call) return Cause::allocation;
  }
  return std::nullopt;
}

}  // namespace

LossCounter::LossCounter(const Trace& trace) : trace_(trace) {
  for (const std::string& name : trace.strings()) causes_.push_back(cause_named(name));
}

void LossCounter::add_step(const StepFigures& step, const GpuActivity& activity) {
  replays_ = step.replays();
  whole_ += step.window.length();
  ++steps_;
  const std::vector<SliceId> culprits = culprits_in(step);
  if (trace_.gpu_work().empty()) {
    for (const SliceId slice : culprits) {
      blame(slice, trace_.range(slice).clipped_to(step.window).length());
    }
    return;
  }
  for (const Gap& gap : activity.gaps) add_gap(gap, culprits);
  add_exposed(step.window, activity.work);
  if (trace_.ranks().size() > 1) note_collectives(step, activity.work);
}

std::vector<Finding> LossCounter::finish() && {
  add_slow_rank();
  std::vector<Finding> findings;
  for (const auto& [key, tally] : tallies_) {
    if (tally.total == 0 || tally.total < whole_ / 1000) continue;
    const bool has_place = key.cause > Cause::held_back && key.cause != Cause::slow_rank;
    findings.push_back({key.cause, title_of(key), tally.total / steps_, tally.count, tally.example,
                        has_place ? source_line(trace_, tally.example) : ""});
  }
  std::ranges::stable_sort(findings, std::greater(), &Finding::lost);
  return findings;
}

void LossCounter::note_collectives(const StepFigures& step, const std::vector<SliceId>& work) {
  Coverage inside;
  for (const SliceId slice : work) {
    if (trace_.kind(slice) == Kind::communication) inside.add(trace_.range(slice));
  }
  if (inside.length() == 0) return;
  const SliceId example = trace_.steps().empty() ? work.front() : trace_.steps()[step.step].slice;
  stays_[step.number].push_back({inside.length(), step.rank, example});
}

/// Ranks wait for each other inside collectives, so the one that spends least there is late.
void LossCounter::add_slow_rank() {
  for (auto& [number, ranks] : stays_) {
    if (ranks.size() < 2) continue;
    std::ranges::sort(ranks);
    const Stay& late = ranks.front();
    // Every rank's step is longer by the wait.
    const Nanos wait = ranks[ranks.size() / 2].length - late.length;
    add({Cause::slow_rank, static_cast<StringId>(late.rank)}, late.example,
        wait * std::ssize(ranks));
  }
}

void LossCounter::add(Key key, SliceId slice, Nanos lost) {
  Tally& tally = tallies_[key];
  tally.total += lost;
  tally.count += std::exchange(tally.latest, slice) != slice;
  if (lost <= tally.worst || slice == no_slice) return;
  tally.worst = lost;
  tally.example = slice;
}

/// The operator that the user's code called, such as aten::item around a sync.
LossCounter::Key LossCounter::key_of_call(Cause cause, SliceId call) const {
  SliceId outermost = call;
  for (SliceId outer = call; outer != no_slice; outer = trace_.parent(outer)) {
    if (trace_.kind(outer) == Kind::op && trace_.name(outer).starts_with("aten::")) {
      outermost = outer;
    }
  }
  const SliceId frame = users_frame(trace_, call);
  return {cause, trace_.name_id(outermost), frame == no_slice ? 0 : trace_.name_id(frame)};
}

bool LossCounter::is_pageable_upload(SliceId work) const {
  return trace_.kind(work) == Kind::memcpy && name_has(trace_, work, "Pageable ->");
}

bool LossCounter::uploads_pageable(SliceId call) const {
  return trace_.kind(call) == Kind::runtime && name_has(trace_, call, "Memcpy") &&
         std::ranges::any_of(trace_.launched_by(call),
                             [&](SliceId work) { return is_pageable_upload(work); });
}

void LossCounter::blame(SliceId slice, Nanos lost) {
  const std::optional<Cause> cause = causes_[trace_.name_id(slice)];
  add(cause ? Key{*cause} : key_of_call(Cause::pageable_copy, slice), slice, lost);
}

/// Host slices that hold the GPU up, in the order of time, none inside another.
std::vector<SliceId> LossCounter::culprits_in(const StepFigures& step) const {
  std::vector<SliceId> all;
  for_each_slice(trace_, step.window, step.rank, false, [&](SliceId slice) {
    if (causes_[trace_.name_id(slice)] || uploads_pageable(slice)) all.push_back(slice);
  });
  std::ranges::stable_sort(all, {}, [&](SliceId slice) { return trace_.start(slice); });
  std::vector<SliceId> outer;
  for (const SliceId slice : all) {
    if (outer.empty() || trace_.start(slice) >= trace_.end(outer.back())) outer.push_back(slice);
  }
  return outer;
}

void LossCounter::add_gap(const Gap& gap, const std::vector<SliceId>& culprits) {
  if (gap.launched < gap.range.end) {
    // A launch takes a few microseconds to reach the GPU; more is a wait for something else.
    const Nanos delay = gap.range.end - gap.launched;
    add({delay > 100'000 ? Cause::held_back : Cause::between_kernels}, gap.next, delay);
  }
  const TimeRange wait{gap.range.begin, gap.launched};
  Nanos rest = wait.length();
  auto culprit = std::ranges::upper_bound(culprits, wait.begin, {},
                                          [&](SliceId slice) { return trace_.end(slice); });
  for (; culprit != culprits.end() && trace_.start(*culprit) < wait.end; ++culprit) {
    const Nanos lost = trace_.range(*culprit).clipped_to(wait).length();
    blame(*culprit, lost);
    rest -= lost;
  }
  // After the last work comes the profiler's own sync.
  const bool is_final =
      gap.next == no_slice && gap.range.begin > trace_.start(trace_.gpu_work().back());
  if (rest == 0 || is_final) return;
  if (gap.sync == no_slice) {
    return add({replays_ ? Cause::between_replays : Cause::launches},
               gap.next == no_slice ? no_slice : trace_.launch_of(gap.next), rest);
  }
  // A blocking upload is a copy and then a sync, side by side in one operator.
  const SliceId before = gap.sync - 1;
  const bool ends_upload = gap.sync > 0 && trace_.parent(gap.sync) != no_slice &&
                           trace_.parent(before) == trace_.parent(gap.sync) &&
                           uploads_pageable(before);
  if (ends_upload) return blame(before, rest);
  add(key_of_call(Cause::sync, gap.sync), gap.sync, rest);
}

/// Counts the part of each collective and each pageable upload in which nothing computes.
void LossCounter::add_exposed(TimeRange window, const std::vector<SliceId>& work) {
  std::vector<TimeRange> compute;
  for (const SliceId slice : work) {
    if (trace_.kind(slice) != Kind::kernel) continue;
    if (compute.empty() || compute.back().end < trace_.start(slice)) {
      compute.push_back(trace_.range(slice));
    }
    compute.back() = compute.back().joined_with(trace_.range(slice));
  }
  Nanos counted_until = window.begin;
  for (const SliceId slice : work) {
    const bool communicates = trace_.kind(slice) == Kind::communication;
    if (!communicates && !is_pageable_upload(slice)) continue;
    const TimeRange range = trace_.range(slice).clipped_to({counted_until, window.end});
    counted_until = std::max(counted_until, range.end);
    Nanos exposed = range.length();
    auto cover = std::ranges::upper_bound(compute, range.begin, {}, &TimeRange::end);
    for (; cover != compute.end() && cover->begin < range.end; ++cover) {
      exposed -= cover->clipped_to(range).length();
    }
    if (exposed == 0) continue;
    if (communicates) {
      add({Cause::communication, trace_.name_id(slice)}, slice, exposed);
    } else if (trace_.launch_of(slice) != no_slice) {
      blame(trace_.launch_of(slice), exposed);
    }
  }
}

std::string LossCounter::title_of(Key key) const {
  const auto what = [&] { return short_name(trace_.strings()[key.what]); };
  switch (key.cause) {
    case Cause::launches:
      return "The GPU waits for the host to launch work";
    case Cause::between_replays:
      return "The GPU waits for the host around the replays";
    case Cause::between_kernels:
      return "Short gaps between kernels";
    case Cause::held_back:
      return "Work that is launched waits for something else";
    case Cause::data_loader:
      return "Waiting for the data loader";
    case Cause::sync:
      return fmt::format("{} lets the GPU run dry", what());
    case Cause::pageable_copy:
      return fmt::format("{} copies from pageable memory", what());
    case Cause::allocation:
      return "Memory is allocated or freed by the driver";
    case Cause::communication:
      return fmt::format("Nothing computes during {}", what());
    case Cause::slow_rank:
      return fmt::format("The other ranks wait for rank {}", key.what);
  }
  return {};
}

}  // namespace reprise::trace
