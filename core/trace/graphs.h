#pragma once

#include <vector>

#include "trace/trace.h"

namespace reprise::trace {

/// The mean and spread of durations that are added one by one.
class Spread {
 public:
  void add(Nanos duration);
  int64_t count() const { return count_; }
  Nanos mean() const;
  Nanos deviation() const;  ///< The sample's standard deviation; 0 for one value.
  Nanos shortest() const { return shortest_; }
  Nanos longest() const { return longest_; }

 private:
  int64_t count_ = 0;
  double mean_ = 0;
  double squares_ = 0;
  Nanos shortest_ = 0;
  Nanos longest_ = 0;
};

struct GraphNode {
  SliceId example = no_slice;  ///< In the replay of median length.
  Spread duration;
  bool on_chain = false;
};

/// All whole replays of one graph. Nodes are told apart by their ids or, in a trace without any, by
/// their name and their order among those of that name.
struct GraphFigures {
  int rank = 0;
  SliceId launch = no_slice;     ///< Of the replay of median length.
  Spread replay;                 ///< From the first node's start to the last one's end.
  std::vector<GraphNode> nodes;  ///< In the order in which they start.
  /// The nodes that bound the median replay, as indices in order. A trace has no edges, so each is
  /// taken to wait for the node that ended last before it began.
  std::vector<size_t> chain;
  Nanos chain_time = 0;  ///< The time that they cover in that replay.
};

/// The `example` of the node of which `work` is one replay, or `no_slice`.
SliceId same_node_in(const Trace& trace, const GraphFigures& graph, SliceId work);

/// Two sentences on its replays and its chain.
std::string describe(const GraphFigures& graph);

/// Largest first, by the time of all replays.
std::vector<GraphFigures> graph_figures(const Trace& trace);

}  // namespace reprise::trace
