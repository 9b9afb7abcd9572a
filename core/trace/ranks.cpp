#include <charconv>

#include "trace/assembler.h"

namespace reprise::trace {

/// The writer puts several ranks into one file under process ids such as "rank 3: 4211".
void Assembler::split_joined_ranks() {
  const auto untag = [&](ThreadKey& thread) -> std::optional<int> {
    const std::string_view pid = strings_[thread.pid];
    int rank = 0;
    if (!pid.starts_with("rank ")) return std::nullopt;
    const std::string_view rest(std::from_chars(pid.begin() + 5, pid.end(), rank).ptr, pid.end());
    if (!rest.starts_with(": ")) return std::nullopt;
    thread.pid = strings_.add(rest.substr(2));
    return rank;
  };
  const auto is_tagged = [&](const auto& lane) {
    ThreadKey thread = lane.first.first;
    return untag(thread).has_value();
  };
  if (files_.back().lanes.empty() || !std::ranges::all_of(files_.back().lanes, is_tagged)) return;

  File joined = std::move(files_.back());
  files_.pop_back();
  std::map<int, File> ranks;
  for (auto& [key, slices] : joined.lanes) {
    ThreadKey thread = key.first;
    File& file = ranks[*untag(thread)];
    file.lanes[{thread, key.second}] = std::move(slices);
  }
  for (ThreadName name : joined.names) {
    if (const auto rank = untag(name.thread); rank && ranks.contains(*rank)) {
      ranks[*rank].names.push_back(name);
    }
  }
  for (FlowEnd flow : joined.flows) {
    if (const auto rank = untag(flow.thread); rank && ranks.contains(*rank)) {
      ranks[*rank].flows.push_back(flow);
    }
  }
  for (auto& [rank, file] : ranks) {
    file.source = joined.source;
    file.source.rank = rank;
    file.has_correlations = joined.has_correlations;
    files_.push_back(std::move(file));
    joined.source.dropped_records = 0;
  }
}

/// Files of one rank that follow each other in time are cycles of its profiler. If two overlap,
/// the files do not know their ranks, and are numbered in the order of their names.
void Assembler::settle_ranks() {
  std::vector<std::tuple<int, Nanos, Nanos>> stretches;
  for (File& file : files_) {
    file.source.rank = file.source.rank.value_or(0);
    if (files_.size() == 1 || file.lanes.empty()) continue;
    const RawSlice& any = file.lanes.begin()->second.front();
    TimeRange range{any.start, any.end};
    for (const auto& [key, slices] : file.lanes) {
      for (const RawSlice& slice : slices) range = range.joined_with({slice.start, slice.end});
    }
    const Nanos base = file.source.base_time;
    stretches.emplace_back(*file.source.rank, base + range.begin, base + range.end);
  }
  std::ranges::sort(stretches);
  const auto clash = [](const auto& a, const auto& b) {
    return std::get<0>(a) == std::get<0>(b) && std::get<1>(b) < std::get<2>(a);
  };
  if (std::ranges::adjacent_find(stretches, clash) != stretches.end()) {
    for (int number = 0; File& file : files_) file.source.rank = number++;
    trace_.report_.notes.emplace_back(
        "The files have no ranks of their own, so they are numbered by name.");
  }
  std::ranges::stable_sort(files_, {}, [](const File& file) { return *file.source.rank; });
}

}  // namespace reprise::trace
