#include "trace/builder.h"

#include <fmt/format.h>

#include <map>

#include "trace/assembler.h"
#include "trace/json_text.h"

namespace reprise::trace {

struct TraceBuilder::State {
  LaneKey lane(int64_t pid, int64_t tid, std::string_view name) {
    const ThreadKey key{batch.strings.add(std::to_string(pid)),
                        batch.strings.add(std::to_string(tid))};
    if (!name.empty())
      batch.names.push_back({key, ThreadName::Of::thread, batch.strings.add(name)});
    const auto index = std::ranges::find(threads, key) - threads.begin();
    if (index == std::ssize(threads)) threads.push_back(key);
    return static_cast<LaneKey>(index);
  }

  std::string args_of(ThreadKey thread, const NewSlice& slice) const {
    std::vector<std::string> members;
    if (is_gpu_work(slice.kind)) {
      members.push_back(fmt::format(R"("device":{},"stream":{})", batch.strings[thread.pid],
                                    batch.strings[thread.tid]));
    }
    if (slice.correlation != 0)
      members.push_back(fmt::format(R"("correlation":{})", slice.correlation));
    if (slice.grid[0] != 0) {
      members.push_back(fmt::format(R"("grid":[{}],"block":[{}])", fmt::join(slice.grid, ","),
                                    fmt::join(slice.block, ",")));
    }
    if (slice.bytes != 0) members.push_back(fmt::format(R"("bytes":{})", slice.bytes));
    return members.empty() ? "" : fmt::format("{{{}}}", fmt::join(members, ","));
  }

  Batch batch;
  Source source{.labelled = true};
  std::vector<ThreadKey> threads;
  std::map<int, std::string> devices;
};

TraceBuilder::TraceBuilder() : state_(std::make_unique<State>()) {}
TraceBuilder::TraceBuilder(TraceBuilder&&) noexcept = default;
TraceBuilder& TraceBuilder::operator=(TraceBuilder&&) noexcept = default;
TraceBuilder::~TraceBuilder() = default;

TraceBuilder::LaneKey TraceBuilder::thread(int64_t pid, int64_t tid, std::string_view name) {
  return state_->lane(pid, tid, name);
}

TraceBuilder::LaneKey TraceBuilder::stream(int device, int64_t stream, std::string_view name) {
  return state_->lane(device, stream, name);
}

void TraceBuilder::add(LaneKey lane, const NewSlice& slice) {
  Batch& batch = state_->batch;
  const ThreadKey thread = state_->threads[static_cast<size_t>(lane)];
  const std::string args = state_->args_of(thread, slice);
  const bool communicates = slice.kind == Kind::kernel && is_communication_kernel(slice.name);
  const uint64_t graph = slice.graph_node_id == 0 ? 0 : uint64_t{slice.graph_id} << 32;
  batch.slices.push_back({.start = slice.start,
                          .end = std::max(slice.start, slice.end),
                          .correlation = slice.correlation,
                          .graph_node = graph | slice.graph_node_id,
                          .args = args.empty() ? 0 : batch.args.add(args),
                          .thread = thread,
                          .name = batch.strings.add(slice.name),
                          .category = batch.strings.add(category_of_kind(slice.kind)),
                          .module = batch.strings.add(slice.module),
                          .kind = communicates ? Kind::communication : slice.kind,
                          .phase = slice.phase});
}

void TraceBuilder::set_device_name(int device, std::string_view name) {
  state_->devices[device] = fmt::format(R"({{"id":{},"name":{}}})", device, json_string(name));
}

void TraceBuilder::add_dropped_records(int64_t count) { state_->source.dropped_records += count; }

void TraceBuilder::set_why_no_gpu_events(std::string_view reason) {
  state_->source.why_no_gpu_events = reason;
}

Trace TraceBuilder::finish() {
  const std::unique_ptr<State> state = std::exchange(state_, std::make_unique<State>());
  std::vector<std::string> devices;
  for (const auto& [id, json] : state->devices) devices.push_back(json);
  state->source.metadata.push_back({"schemaVersion", "1"});
  state->source.metadata.push_back(
      {"deviceProperties", fmt::format("[{}]", fmt::join(devices, ","))});
  state->batch.args.seal();
  Assembler assembler;
  assembler.add(std::move(state->batch));
  assembler.end_source(std::move(state->source));
  return assembler.finish();
}

}  // namespace reprise::trace
