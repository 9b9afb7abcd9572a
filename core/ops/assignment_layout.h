#pragma once

#include <climits>

#include "ops/optimizer_layout.h"

/// The assignment of least cost, by shortest augmenting paths. The CPU and the GPU compile the same
/// text, and find the same assignment.
namespace reprise::ops {

/// The most targets, and the most queries, of one problem.
inline constexpr int largest_assignment = 1024;

struct Assignments {
  const float* costs;     ///< [problems, targets, queries]
  const int32_t* counts;  ///< How many of each problem's targets, from the first, there really are.
  int64_t* chosen;        ///< [problems, queries]: each query's target, or -1.
  int problems, targets, queries;
};

/// The rows are whichever of targets and queries are fewer, so that every row gets a column.
struct AssignmentState {
  double row_price[largest_assignment], column_price[largest_assignment];
  double distance[largest_assignment];
  int column_of[largest_assignment], row_of[largest_assignment], reached_from[largest_assignment];
  bool is_settled[largest_assignment];
};

/// A Team is the threads that solve one problem, each for every `size()`-th column from `member()`.
/// `wait()` lets them meet, and `least(value)` does so too and gives all the least of their values.
struct Alone {
  static int member() { return 0; }
  static int size() { return 1; }
  static void wait() {}
  template <typename Value>
  static Value least(Value value) {
    return value;
  }
};

struct CostMatrix {
  const float* values;
  int rows, columns, row_stride, column_stride;
  double in_place_of_invalid;

  REPRISE_ANYWHERE double at(int row, int column) const {
    const float cost = values[row * row_stride + column * column_stride];
    return std::isfinite(cost) ? cost : in_place_of_invalid;
  }
};

/// Dijkstra's search from `row` to a free column, which it returns. Each round settles one more
/// column and all costs are finite, so it ends.
template <typename Team>
REPRISE_ANYWHERE int nearest_free_column(Team& team, const CostMatrix& costs, int row,
                                         AssignmentState& state, double& length) {
  for (int column = team.member(); column < costs.columns; column += team.size()) {
    state.distance[column] = HUGE_VAL;
    state.is_settled[column] = false;
  }
  for (length = 0;;) {
    double nearest = HUGE_VAL;
    int first = INT_MAX;
    for (int column = team.member(); column < costs.columns; column += team.size()) {
      if (state.is_settled[column]) continue;
      const double by_row =
          length + costs.at(row, column) - state.row_price[row] - state.column_price[column];
      if (by_row < state.distance[column]) {
        state.distance[column] = by_row;
        state.reached_from[column] = row;
      }
      // Among equals a free column comes first, since it ends the search.
      const int rank = column + (state.row_of[column] < 0 ? 0 : costs.columns);
      const double distance = state.distance[column];
      if (distance < nearest || (distance == nearest && rank < first)) {
        nearest = distance;
        first = rank;
      }
    }
    length = team.least(nearest);
    const int settled = team.least(nearest == length ? first : INT_MAX) % costs.columns;
    if (settled % team.size() == team.member()) state.is_settled[settled] = true;
    row = state.row_of[settled];
    if (row < 0) return settled;
  }
}

/// Gives `start` a column, and moves the rows on the path to it.
template <typename Team>
REPRISE_ANYWHERE void assign_row(Team& team, const CostMatrix& costs, int start,
                                 AssignmentState& state) {
  double length = 0;
  const int end = nearest_free_column(team, costs, start, state, length);
  for (int column = team.member(); column < costs.columns; column += team.size()) {
    if (!state.is_settled[column] || column == end) continue;
    state.column_price[column] -= length - state.distance[column];
    state.row_price[state.row_of[column]] += length - state.distance[column];
  }
  team.wait();
  if (team.member() == 0) {
    state.row_price[start] += length;
    for (int column = end; column >= 0;) {
      const int row = state.row_of[column] = state.reached_from[column];
      const int vacated = state.column_of[row];
      state.column_of[row] = column;
      column = vacated;
    }
  }
  team.wait();
}

template <typename Team>
REPRISE_ANYWHERE void solve_assignment(Team& team, const Assignments& all, int64_t problem,
                                       AssignmentState& state) {
  const float* values = all.costs + problem * all.targets * all.queries;
  const int count = all.counts[problem];
  const int targets = count < 0 ? 0 : count > all.targets ? all.targets : count;
  double largest = 0;
  for (int at = team.member(); at < targets * all.queries; at += team.size()) {
    if (std::isfinite(values[at])) largest = fmax(largest, double{fabsf(values[at])});
  }
  const double above_all = 1 - 2 * team.least(-largest);
  const bool queries_are_rows = targets > all.queries;
  const CostMatrix costs =
      queries_are_rows ? CostMatrix{values, all.queries, targets, 1, all.queries, above_all}
                       : CostMatrix{values, targets, all.queries, all.queries, 1, above_all};
  for (int at = team.member(); at < costs.columns; at += team.size()) {
    state.row_price[at] = state.column_price[at] = 0;
    state.column_of[at] = state.row_of[at] = -1;
  }
  team.wait();
  for (int row = 0; row < costs.rows; ++row) assign_row(team, costs, row, state);
  const int* target_of = queries_are_rows ? state.column_of : state.row_of;
  for (int query = team.member(); query < all.queries; query += team.size())
    all.chosen[problem * all.queries + query] = target_of[query];
}

}  // namespace reprise::ops
