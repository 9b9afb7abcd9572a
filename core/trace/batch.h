#pragma once

#include <deque>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "trace/arg_store.h"
#include "trace/trace.h"

namespace reprise::trace {

class Interner {
 public:
  Interner() { add({}); }
  Interner(Interner&&) = default;
  Interner& operator=(Interner&&) = default;

  StringId add(std::string_view text) {
    if (const auto known = ids_.find(text); known != ids_.end()) return known->second;
    const auto id = static_cast<StringId>(texts_.size());
    ids_.emplace(texts_.emplace_back(text), id);
    return id;
  }
  const std::string& operator[](StringId id) const { return texts_[id]; }
  const std::deque<std::string>& all() const { return texts_; }

 private:
  std::deque<std::string> texts_;
  std::unordered_map<std::string_view, StringId> ids_;
};

struct ThreadKey {
  StringId pid = 0;
  StringId tid = 0;

  auto operator<=>(const ThreadKey&) const = default;
};

/// A slice before it has its place in a Trace.
struct RawSlice {
  enum class Part : uint8_t { whole, begin, end };

  Nanos start = 0;
  Nanos end = 0;
  uint64_t correlation = 0;
  uint64_t graph_node = 0;
  uint64_t args = 0;
  ThreadKey thread;
  StringId name = 0;
  StringId category = 0;
  StringId module = 0;
  Kind kind = Kind::other;
  Phase phase = Phase::none;
  Part part = Part::whole;
};

/// One end of an arrow: from a launch to its kernel, or from a forward operator to its backward.
struct FlowEnd {
  uint64_t id = 0;
  Nanos time = 0;
  ThreadKey thread;
  bool is_source = false;
  bool to_backward = false;
};

struct ThreadName {
  enum class Of : uint8_t { thread, process, process_label };

  ThreadKey thread;
  Of of = Of::thread;
  StringId name = 0;
};

/// The events of one stretch of a file, with ids that are valid within it.
struct Batch {
  Interner strings;
  std::vector<RawSlice> slices;
  std::vector<FlowEnd> flows;
  std::vector<ThreadName> names;
  ArgStore args;
  int64_t skipped = 0;
  int64_t repaired = 0;
  int64_t ignored = 0;
};

/// What a file says outside its events.
struct Source {
  std::optional<int> rank;
  Nanos base_time = 0;
  bool truncated = false;
  bool labelled = false;  ///< Its labels are final, so none are inferred.
  int64_t dropped_records = 0;
  std::string why_no_gpu_events;
  std::vector<Arg> metadata;
};

Kind kind_of_category(std::string_view category);
std::string_view category_of_kind(Kind kind);
bool is_communication_kernel(std::string_view name);

}  // namespace reprise::trace
