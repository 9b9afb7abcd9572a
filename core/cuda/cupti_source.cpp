#include "cuda/cupti_source.h"

#include <c10/util/Type.h>
#include <fmt/core.h>

#include <atomic>
#include <utility>

namespace reprise::cuda {
namespace {

constexpr size_t buffer_bytes = 1 << 20;
constexpr std::array recorded_kinds = {CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL,
                                       CUPTI_ACTIVITY_KIND_MEMCPY, CUPTI_ACTIVITY_KIND_MEMSET,
                                       CUPTI_ACTIVITY_KIND_RUNTIME, CUPTI_ACTIVITY_KIND_DRIVER};

/// CUPTI's buffer callbacks carry no pointer of ours.
std::atomic<CuptiSource*> subscribed = nullptr;

std::string describe(CUptiResult result) {
  if (result == CUPTI_SUCCESS) return {};
  if (result == CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED)
    return "another profiler holds CUPTI";
  const char* name = "an unknown error";
  cuptiGetResultString(result, &name);
  return fmt::format("CUPTI answers {}", name);
}

uint64_t id_of(CUgraphNode node) {
  uint64_t id = 0;
  cuptiGetGraphNodeId(node, &id);
  return id;
}

/// Kineto's words, which other tools look for.
std::string name_of_copy(const CUpti_ActivityMemcpy6& copy) {
  const auto memory = [](uint8_t kind) {
    if (kind == CUPTI_ACTIVITY_MEMORY_KIND_PAGEABLE) return "Pageable";
    return kind == CUPTI_ACTIVITY_MEMORY_KIND_PINNED ? "Pinned" : "Device";
  };
  const char* direction = copy.copyKind == CUPTI_ACTIVITY_MEMCPY_KIND_HTOD   ? "HtoD"
                          : copy.copyKind == CUPTI_ACTIVITY_MEMCPY_KIND_DTOH ? "DtoH"
                                                                             : "DtoD";
  return fmt::format("Memcpy {} ({} -> {})", direction, memory(copy.srcKind), memory(copy.dstKind));
}

/// Nothing for the many calls that only ask a question.
std::optional<profile::Activity> decode_call(const CUpti_ActivityAPI& call) {
  const char* versioned = "";
  cuptiGetCallbackName(call.kind == CUPTI_ACTIVITY_KIND_RUNTIME ? CUPTI_CB_DOMAIN_RUNTIME_API
                                                                : CUPTI_CB_DOMAIN_DRIVER_API,
                       call.cbid, &versioned);
  std::string name = versioned;
  name.erase(std::min(name.find('_'), name.size()));
  constexpr std::array acts = {"Launch", "Memcpy",    "Memset",      "Synchronize", "Malloc",
                               "Free",   "HostAlloc", "Instantiate", "WaitEvent"};
  if (std::ranges::none_of(acts, [&](const char* act) { return name.contains(act); })) {
    return std::nullopt;
  }
  return profile::Activity{trace::Kind::runtime,
                           name,
                           static_cast<trace::Nanos>(call.start),
                           static_cast<trace::Nanos>(call.end),
                           call.correlationId,
                           call.threadId};
}

template <typename Record>
profile::Activity gpu_work(const Record& record, trace::Kind kind, std::string name) {
  return {kind,
          std::move(name),
          static_cast<trace::Nanos>(record.start),
          static_cast<trace::Nanos>(record.end),
          record.correlationId,
          record.streamId,
          record.graphId,
          record.graphNodeId};
}

}  // namespace

CuptiSource::CuptiSource(int device) : device_(device) {
  problem_ = describe(cuptiSubscribe(&subscriber_, on_resource, this));
  if (!problem_.empty()) return;
  subscribed = this;
  for (const auto id :
       {CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED, CUPTI_CBID_RESOURCE_GRAPHNODE_CLONED}) {
    cuptiEnableCallback(1, subscriber_, CUPTI_CB_DOMAIN_RESOURCE, id);
  }
}

CuptiSource::~CuptiSource() {
  if (subscribed != this) return;
  cuptiUnsubscribe(subscriber_);
  subscribed = nullptr;
}

void CuptiSource::on_resource(void* self, CUpti_CallbackDomain /*domain*/, CUpti_CallbackId id,
                              const void* data) {
  auto& source = *static_cast<CuptiSource*>(self);
  const auto& graph = *static_cast<const CUpti_GraphData*>(
      static_cast<const CUpti_ResourceData*>(data)->resourceDescriptor);
  if (id == CUPTI_CBID_RESOURCE_GRAPHNODE_CLONED) {
    source.copy_label(graph.originalNode, graph.node);
  } else if (source.capturing_) {
    source.node_labels_[id_of(graph.node)] = profile::current_label();
  }
}

void CuptiSource::copy_label(CUgraphNode original, CUgraphNode copy) {
  if (subscribed != this) return;
  const auto known = node_labels_.find(id_of(original));
  if (known != node_labels_.end()) node_labels_[id_of(copy)] = known->second;
}

void CuptiSource::forget_graphs() {
  // Records of graphs that are gone may still be on their way.
  if (!recording_) node_labels_ = {};
}

void CuptiSource::on_buffer_wanted(uint8_t** buffer, size_t* size, size_t* most_records) {
  *buffer = nullptr;
  *size = *most_records = 0;
  CuptiSource* source = subscribed;
  if (!source) return;
  const std::lock_guard lock(source->buffers_mutex_);
  // Without a buffer CUPTI drops records, and counts them.
  if (source->buffers_left_ == 0) return;
  --source->buffers_left_;
  *buffer = reinterpret_cast<uint8_t*>(new uint64_t[buffer_bytes / sizeof(uint64_t)]);
  *size = buffer_bytes;
}

void CuptiSource::on_buffer_filled(CUcontext /*context*/, uint32_t /*stream*/, uint8_t* buffer,
                                   size_t /*size*/, size_t filled) {
  Buffer owned{std::unique_ptr<uint64_t[]>(reinterpret_cast<uint64_t*>(buffer)), filled};
  CuptiSource* source = subscribed;
  if (!source || !buffer) return;
  const std::lock_guard lock(source->buffers_mutex_);
  source->buffers_.push_back(std::move(owned));
}

void CuptiSource::start(size_t memory_budget) {
  if (!problem_.empty()) return;
  {
    const std::lock_guard lock(buffers_mutex_);
    buffers_.clear();
    buffers_left_ = std::max<size_t>(memory_budget / buffer_bytes, 1);
  }
  cuptiSetThreadIdType(CUPTI_ACTIVITY_THREAD_ID_TYPE_SYSTEM);
  cuptiActivityRegisterTimestampCallback([] { return static_cast<uint64_t>(profile::now()); });
  problem_ = describe(cuptiActivityRegisterCallbacks(on_buffer_wanted, on_buffer_filled));
  for (const CUpti_ActivityKind kind : recorded_kinds) {
    if (problem_.empty()) problem_ = describe(cuptiActivityEnable(kind));
  }
  recording_ = true;
}

std::optional<profile::Activity> CuptiSource::decode(const CUpti_Activity& record) {
  profile::Activity work;
  if (record.kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL) {
    const auto& kernel = reinterpret_cast<const CUpti_ActivityKernel10&>(record);
    const auto [name, is_new] = demangled_.try_emplace(kernel.name);
    if (is_new) name->second = c10::demangle(kernel.name);
    work = gpu_work(kernel, trace::Kind::kernel, name->second);
    work.grid = {kernel.gridX, kernel.gridY, kernel.gridZ};
    work.block = {kernel.blockX, kernel.blockY, kernel.blockZ};
  } else if (record.kind == CUPTI_ACTIVITY_KIND_MEMCPY) {
    const auto& copy = reinterpret_cast<const CUpti_ActivityMemcpy6&>(record);
    work = gpu_work(copy, trace::Kind::memcpy, name_of_copy(copy));
    work.bytes = static_cast<int64_t>(copy.bytes);
  } else if (record.kind == CUPTI_ACTIVITY_KIND_MEMSET) {
    const auto& fill = reinterpret_cast<const CUpti_ActivityMemset4&>(record);
    work = gpu_work(fill, trace::Kind::memset, "Memset (Device)");
    work.bytes = static_cast<int64_t>(fill.bytes);
  } else if (record.kind == CUPTI_ACTIVITY_KIND_RUNTIME ||
             record.kind == CUPTI_ACTIVITY_KIND_DRIVER) {
    return decode_call(reinterpret_cast<const CUpti_ActivityAPI&>(record));
  } else {
    return std::nullopt;
  }
  const auto label = node_labels_.find(work.graph_node_id);
  if (label != node_labels_.end()) work.label = label->second;
  return work;
}

profile::ActivityLog CuptiSource::stop() {
  profile::ActivityLog log{.device = device_, .problem = problem_};
  if (!std::exchange(recording_, false)) return log;
  // cuptiFinalize would also take CUPTI out of later launches, but leaks device memory each time.
  for (const CUpti_ActivityKind kind : recorded_kinds) cuptiActivityDisable(kind);
  cuptiActivityFlushAll(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
  size_t dropped = 0;
  cuptiActivityGetNumDroppedRecords(nullptr, 0, &dropped);
  log.dropped = static_cast<int64_t>(dropped);

  const std::lock_guard lock(buffers_mutex_);
  bool has_gpu_work = false;
  for (const Buffer& buffer : std::exchange(buffers_, {})) {
    auto* bytes = reinterpret_cast<uint8_t*>(buffer.words.get());
    CUpti_Activity* record = nullptr;
    while (cuptiActivityGetNextRecord(bytes, buffer.filled, &record) == CUPTI_SUCCESS) {
      std::optional<profile::Activity> activity = decode(*record);
      if (!activity) continue;
      // CUPTI stamps zero where it had no room for the times.
      if (activity->start == 0) {
        ++log.dropped;
        continue;
      }
      has_gpu_work = has_gpu_work || is_gpu_work(activity->kind);
      log.activities.push_back(std::move(*activity));
    }
  }
  if (!has_gpu_work && log.problem.empty()) {
    log.problem = "CUPTI gave no records; this driver or container may not allow profiling";
  }
  return log;
}

}  // namespace reprise::cuda
