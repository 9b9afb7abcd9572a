#include "graph/graphed_function.h"

namespace reprise::graph {

bool GraphPool::has_graphs() const {
  return std::ranges::any_of(functions_, &GraphedFunction::graph_count);
}

void GraphPool::drop_graphs() {
  for (GraphedFunction* function : functions_) {
    std::erase_if(function->entries_, [](const auto& entry) {
      return entry.second.shape.state != run::ShapeState::failed;
    });
  }
  if (device_.backend()) device_.backend()->reset();
  device_.release_cached_memory();
}

void GraphPool::forget_failures() {
  for (GraphedFunction* function : functions_) {
    std::erase_if(function->entries_, [](const auto& entry) {
      return entry.second.shape.state == run::ShapeState::failed;
    });
  }
}

std::vector<run::Shape> GraphPool::shapes() const {
  std::vector<run::Shape> shapes;
  for (const GraphedFunction* function : functions_) {
    for (const auto& [key, entry] : function->entries_) shapes.push_back(entry.shape);
  }
  return shapes;
}

void GraphPool::count_replay() {
  // Replays cannot use the memory that eager calls left in the cache. Freeing it waits for the
  // device, so that is put off until eager calls seem to be over.
  constexpr int64_t steady = 64;
  if (++replays_since_eager_ == steady) device_.release_cached_memory();
}

}  // namespace reprise::graph
