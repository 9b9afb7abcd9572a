#pragma once

#include <array>
#include <memory>
#include <string_view>

#include "trace/trace.h"

namespace reprise::trace {

/// A slice to add. Its text is copied.
struct NewSlice {
  Kind kind = Kind::op;  ///< A `kernel` with a name of NCCL's becomes `communication`.
  std::string_view name;
  Nanos start = 0;
  Nanos end = 0;
  std::string_view module;  ///< A dotted path.
  Phase phase = Phase::none;
  uint64_t correlation = 0;  ///< Shared by a runtime call and the GPU work it launched; 0 for none.
  uint32_t graph_id = 0;
  uint64_t graph_node_id = 0;  ///< CUPTI's 64 bits, or the lower 32 alone.
  std::array<int, 3> grid{};
  std::array<int, 3> block{};
  int64_t bytes = 0;
};

/// Makes a Trace from slices in any order. Labels stay as given. An `annotation` named
/// "ProfilerStep#N" marks step N. For one thread at a time.
class TraceBuilder {
 public:
  /// Names a lane until `finish`, which sorts the lanes and leaves out the empty ones.
  enum class LaneKey : uint32_t {};

  TraceBuilder();
  TraceBuilder(TraceBuilder&&) noexcept;
  TraceBuilder& operator=(TraceBuilder&&) noexcept;
  ~TraceBuilder();

  /// The same ids give the same lane. A name that is not empty replaces the lane's name.
  LaneKey thread(int64_t pid, int64_t tid, std::string_view name = {});
  LaneKey stream(int device, int64_t stream, std::string_view name = {});
  void add(LaneKey lane, const NewSlice& slice);

  void set_device_name(int device, std::string_view name);
  void add_dropped_records(int64_t count);
  void set_why_no_gpu_events(std::string_view reason);

  /// Leaves the builder empty.
  Trace finish();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace reprise::trace
