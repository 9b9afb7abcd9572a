#include "profile/recorder.h"

#include <ATen/record_function.h>
#include <unistd.h>

#include <chrono>
#include <numeric>
#include <unordered_set>

#include "trace/builder.h"

namespace reprise::profile {

namespace {

/// A kernel that is launched early waits for the one before it, which is not its own time.
std::vector<trace::Nanos> starts_of_work(const std::vector<Activity>& activities) {
  std::vector<size_t> order(activities.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](size_t index) { return activities[index].start; });
  std::vector<trace::Nanos> starts(activities.size());
  std::unordered_map<int64_t, trace::Nanos> busy_until;
  for (const size_t index : order) {
    const Activity& activity = activities[index];
    starts[index] = activity.start;
    if (activity.kind != trace::Kind::kernel) continue;
    const trace::Nanos before = std::exchange(busy_until[activity.lane], activity.end);
    if (before <= activity.end) starts[index] = std::max(activity.start, before);
  }
  return starts;
}

}  // namespace

trace::Nanos now() {
  return std::chrono::nanoseconds(std::chrono::system_clock::now().time_since_epoch()).count();
}

class Recorder::HostLog final : public ScopeObserver {
 public:
  explicit HostLog(size_t memory_budget) : most_slices_(memory_budget / bytes_per_slice) {
    recording.thread = ::gettid();
    active = this;
    observe_scopes(this);
    callback_ = at::addThreadLocalCallback(at::RecordFunctionCallback(
        [](const at::RecordFunction& call) -> std::unique_ptr<at::ObserverContext> {
          // Gloo hands this thread's callbacks to its own threads, which have no log.
          if (active) active->open(call.name(), trace::Kind::op);
          return nullptr;
        },
        [](const at::RecordFunction&, at::ObserverContext*) {
          if (active) active->left();
        }));
  }

  ~HostLog() override {
    at::removeCallback(callback_);
    observe_scopes(nullptr);
    active = nullptr;
  }

  void entered(std::string_view name) override { open(name, trace::Kind::annotation); }

  void left() override {
    if (open_.empty()) return;
    if (open_.back() < recording.host.size()) {
      recording.host[open_.back()].end = now();
      note_label(recording.host[open_.back()].end, current_label());
    }
    open_.pop_back();
  }

  Recording recording;
  int64_t dropped = 0;

 private:
  static constexpr size_t bytes_per_slice = 128;
  /// LibTorch takes plain functions as callbacks.
  static inline thread_local HostLog* active = nullptr;

  void open(std::string_view name, trace::Kind kind) {
    open_.push_back(recording.host.size());
    if (recording.host.size() == most_slices_) {
      ++dropped;
      return;
    }
    const trace::Nanos time = now();
    const Label label = current_label();
    recording.host.push_back({std::string(name), kind, time, time, label});
    note_label(time, label);
  }

  void note_label(trace::Nanos time, Label label) {
    auto& changes = recording.label_changes;
    if (changes.empty() || changes.back().label != label) changes.push_back({time, label});
  }

  size_t most_slices_;
  std::vector<size_t> open_;
  at::CallbackHandle callback_;
};

Recorder::Recorder(ActivitySource& source, size_t memory_budget) : source_(source) {
  source_.start(memory_budget);
  host_ = std::make_unique<HostLog>(memory_budget);
}

Recorder::~Recorder() {
  if (host_) source_.stop();
}

void Recorder::begin_step(int64_t number) {
  auto& gaps = host_->recording.between_steps;
  if (!gaps.empty()) gaps.back().end = now();
  host_->entered("ProfilerStep#" + std::to_string(number));
}

void Recorder::end_step() {
  host_->left();
  host_->recording.between_steps.push_back({now(), std::numeric_limits<trace::Nanos>::max()});
}

Recording Recorder::finish() {
  const std::unique_ptr<HostLog> host = std::move(host_);
  Recording recording = std::move(host->recording);
  recording.module_paths = module_paths();
  recording.gpu = source_.stop();
  recording.gpu.dropped += host->dropped;
  return recording;
}

trace::Trace to_trace(const Recording& recording, const std::string& device_name) {
  const auto is_between_steps = [&](trace::Nanos time) {
    const auto gap =
        std::ranges::upper_bound(recording.between_steps, time, {}, &trace::TimeRange::end);
    return gap != recording.between_steps.end() && gap->contains(time);
  };
  trace::TraceBuilder builder;
  const auto trainer = builder.thread(::getpid(), recording.thread, "trainer");
  for (const Recording::HostSlice& slice : recording.host) {
    if (is_between_steps(slice.start)) continue;
    builder.add(trainer, {slice.kind, slice.name, slice.start, slice.end,
                          recording.module_paths[slice.label.module], slice.label.phase});
  }

  std::unordered_map<uint64_t, Label> label_of_launch;
  std::unordered_set<uint64_t> left_out;
  for (const Activity& call : recording.gpu.activities) {
    if (call.kind != trace::Kind::runtime || call.lane != recording.thread) continue;
    if (is_between_steps(call.start)) left_out.insert(call.correlation);
    const auto after = std::ranges::upper_bound(recording.label_changes, call.start, {},
                                                &Recording::LabelChange::time);
    if (after != recording.label_changes.begin())
      label_of_launch[call.correlation] = after[-1].label;
  }
  const std::vector<trace::Nanos> starts = starts_of_work(recording.gpu.activities);
  for (const Activity& activity : recording.gpu.activities) {
    if (left_out.contains(activity.correlation)) continue;
    const Label label = activity.label.value_or(label_of_launch[activity.correlation]);
    builder.add(
        activity.kind == trace::Kind::runtime ? builder.thread(::getpid(), activity.lane)
                                              : builder.stream(recording.gpu.device, activity.lane),
        {activity.kind, activity.name, starts[&activity - recording.gpu.activities.data()],
         activity.end, recording.module_paths[label.module], label.phase, activity.correlation,
         activity.graph_id, activity.graph_node_id, activity.grid, activity.block, activity.bytes});
  }
  if (!recording.gpu.activities.empty()) builder.set_device_name(recording.gpu.device, device_name);
  builder.add_dropped_records(recording.gpu.dropped);
  builder.set_why_no_gpu_events(recording.gpu.problem);
  return builder.finish();
}

}  // namespace reprise::profile
