#pragma once

#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "trace/trace.h"

namespace reprise::trace {

/// The args of slices, compressed in blocks. A reference is a block's number from 1 in the upper 32
/// bits and an offset in the lower; 0 refers to no args.
class ArgStore {
 public:
  uint64_t add(std::string_view json);
  /// Compresses what `add` still holds. Comes before any reading.
  void seal();
  /// Moves the blocks of a sealed store here and returns what to add to its references.
  uint64_t take(ArgStore& other);
  std::string inflate(size_t block) const;

 private:
  std::vector<std::string> blocks_;
  std::string open_;
};

/// Reads the args of many slices, keeping the latest blocks inflated.
class ArgCursor {
 public:
  explicit ArgCursor(const Trace& trace) : trace_(trace) {}
  /// Valid until the next call.
  std::string_view json(SliceId slice);

 private:
  const Trace& trace_;
  std::unordered_map<size_t, std::string> inflated_;
};

}  // namespace reprise::trace
