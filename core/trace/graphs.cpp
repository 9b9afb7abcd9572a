#include "trace/graphs.h"

#include <fmt/core.h>

#include <cmath>
#include <map>
#include <numeric>

#include "base/text.h"
#include "trace/steps.h"

namespace reprise::trace {
namespace {

using NodeKey = std::pair<uint64_t, StringId>;

NodeKey key_of_node(const Trace& trace, SliceId work) {
  return {trace.graph_node(work), trace.name_id(work)};
}

/// A launch's work, in an order that is the same for every replay of its graph.
std::vector<SliceId> in_node_order(const Trace& trace, SliceId launch) {
  const std::span<const SliceId> launched = trace.launched_by(launch);
  std::vector<SliceId> work(launched.begin(), launched.end());
  std::ranges::stable_sort(work, {}, [&](SliceId slice) { return key_of_node(trace, slice); });
  return work;
}

Nanos length_of_replay(const Trace& trace, SliceId launch) {
  const std::span<const SliceId> work = trace.launched_by(launch);
  TimeRange range = trace.range(work.front());
  for (const SliceId slice : work) range = range.joined_with(trace.range(slice));
  return range.length();
}

void find_chain(const Trace& trace, GraphFigures& graph) {
  const auto range_of = [&](size_t node) { return trace.range(graph.nodes[node].example); };
  const auto end_of = [&](size_t node) { return range_of(node).end; };
  std::vector<size_t> by_end(graph.nodes.size());
  std::iota(by_end.begin(), by_end.end(), 0);
  std::ranges::stable_sort(by_end, {}, end_of);
  for (auto after = by_end.end(); after != by_end.begin();) {
    const size_t node = *--after;
    graph.nodes[node].on_chain = true;
    graph.chain.push_back(node);
    // With dependent launch a kernel starts a little before the one that it waits for has ended.
    const Nanos overlap = std::min<Nanos>(range_of(node).length() / 4, 5000);
    after =
        std::ranges::upper_bound(by_end.begin(), after, range_of(node).begin + overlap, {}, end_of);
  }
  std::ranges::reverse(graph.chain);
  Coverage covered;
  for (const size_t node : graph.chain) covered.add(range_of(node));
  graph.chain_time = covered.length();
}

GraphFigures figures_of(const Trace& trace, const std::vector<SliceId>& launches) {
  std::vector<std::pair<Nanos, SliceId>> replays;
  replays.reserve(launches.size());
  for (const SliceId launch : launches)
    replays.emplace_back(length_of_replay(trace, launch), launch);
  std::ranges::sort(replays);
  const SliceId median = replays[(replays.size() - 1) / 2].second;
  GraphFigures graph{trace.rank_of(median), median};
  for (const SliceId slice : in_node_order(trace, median)) graph.nodes.push_back({slice});
  for (const auto& [length, launch] : replays) {
    graph.replay.add(length);
    auto node = graph.nodes.begin();
    for (const SliceId slice : in_node_order(trace, launch)) {
      (node++)->duration.add(trace.duration(slice));
    }
  }
  std::ranges::stable_sort(graph.nodes, {},
                           [&](const GraphNode& node) { return trace.start(node.example); });
  find_chain(trace, graph);
  return graph;
}

}  // namespace

void Spread::add(Nanos duration) {
  shortest_ = count_ == 0 ? duration : std::min(shortest_, duration);
  longest_ = std::max(longest_, duration);
  const double distance = static_cast<double>(duration) - mean_;
  mean_ += distance / static_cast<double>(++count_);
  squares_ += distance * (static_cast<double>(duration) - mean_);
}

Nanos Spread::mean() const { return std::llround(mean_); }

Nanos Spread::deviation() const {
  return count_ < 2 ? 0 : std::llround(std::sqrt(squares_ / static_cast<double>(count_ - 1)));
}

SliceId same_node_in(const Trace& trace, const GraphFigures& graph, SliceId work) {
  const SliceId launch = trace.launch_of(work);
  if (launch == no_slice || trace.launched_by(launch).size() != graph.nodes.size()) return no_slice;
  const std::vector<SliceId> replay = in_node_order(trace, launch);
  const SliceId twin =
      in_node_order(trace, graph.launch)[std::ranges::find(replay, work) - replay.begin()];
  return key_of_node(trace, twin) == key_of_node(trace, work) ? twin : no_slice;
}

std::string describe(const GraphFigures& graph) {
  return fmt::format(
      "A graph of {} nodes, {} replay{} of {} ± {}. A chain of {} nodes, {}, bounds it.",
      format_count(std::ssize(graph.nodes)), format_count(graph.replay.count()),
      graph.replay.count() == 1 ? "" : "s", format_nanoseconds(graph.replay.mean()),
      format_nanoseconds(graph.replay.deviation()), format_count(std::ssize(graph.chain)),
      format_nanoseconds(graph.chain_time));
}

std::vector<GraphFigures> graph_figures(const Trace& trace) {
  std::vector<bool> names_launch;
  names_launch.reserve(trace.strings().size());
  for (const std::string& name : trace.strings()) names_launch.push_back(is_graph_launch(name));
  // A replay that the recording cut short has other nodes, and so counts as another graph.
  std::map<std::pair<int, std::vector<NodeKey>>, std::vector<SliceId>> launches;
  for (const SliceId call : trace.slices()) {
    if (!names_launch[trace.name_id(call)] || trace.launched_by(call).empty()) continue;
    std::vector<NodeKey> nodes;
    for (const SliceId slice : in_node_order(trace, call)) {
      nodes.push_back(key_of_node(trace, slice));
    }
    launches[{trace.rank_of(call), std::move(nodes)}].push_back(call);
  }
  std::vector<GraphFigures> graphs;
  graphs.reserve(launches.size());
  for (auto& [key, calls] : launches) graphs.push_back(figures_of(trace, calls));
  std::ranges::stable_sort(graphs, std::greater(), [](const GraphFigures& graph) {
    return graph.replay.mean() * graph.replay.count();
  });
  return graphs;
}

}  // namespace reprise::trace
