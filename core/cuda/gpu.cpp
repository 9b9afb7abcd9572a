#include <ATen/Context.h>
#include <ATen/cuda/CUDAContextLight.h>
#include <ATen/cuda/CUDAEvent.h>
#include <ATen/cuda/CUDAGeneratorImpl.h>
#include <ATen/ops/from_blob.h>
#include <c10/cuda/CUDACachingAllocator.h>
#include <c10/cuda/CUDAGuard.h>
#include <fmt/core.h>

#include "base/error.h"
#include "base/text.h"
#include "cuda/graph_backend.h"
#include "cuda/maps.h"

namespace reprise::cuda {
namespace {

using run::Finding;

class EventMarker final : public graph::Marker {
 public:
  EventMarker() { C10_CUDA_CHECK(cudaEventCreate(&event_)); }
  EventMarker(const EventMarker&) = delete;
  EventMarker& operator=(const EventMarker&) = delete;
  ~EventMarker() override { cudaEventDestroy(event_); }

  void place() override {
    C10_CUDA_CHECK(cudaEventRecord(event_, c10::cuda::getCurrentCUDAStream()));
  }
  void wait() override { C10_CUDA_CHECK(cudaEventSynchronize(event_)); }

  bool reached() override {
    const cudaError_t status = cudaEventQuery(event_);
    if (status != cudaErrorNotReady) C10_CUDA_CHECK(status);
    return status == cudaSuccess;
  }

  double ms_since(Marker& earlier) override {
    float ms = 0;
    C10_CUDA_CHECK(cudaEventElapsedTime(&ms, static_cast<EventMarker&>(earlier).event_, event_));
    return ms;
  }

 private:
  cudaEvent_t event_ = nullptr;
};

class SoleUse {
 public:
  SoleUse() {
    if (taken.exchange(true))
      throw Error("the GPU is busy with other work of this program, or was lost to an error");
  }
  SoleUse(const SoleUse&) = delete;
  SoleUse& operator=(const SoleUse&) = delete;
  ~SoleUse() { taken = false; }

  static inline std::atomic<bool> taken = false;
};

class Gpu final : public graph::Device {
 public:
  Gpu(c10::DeviceIndex index, const cudaDeviceProp& properties)
      : index_(index),
        name_(properties.name),
        has_bf16_(properties.major >= 8),
        own_stream_(c10::cuda::getStreamFromPool(/*isHighPriority=*/true, index)),
        cupti_(index),
        backend_(index, cupti_) {
    // fp32 is asked for where every digit counts, and cuDNN would round it to TF32.
    at::globalContext().setAllowTF32CuDNN(false);
    // A run that failed between two kernels may have left some.
    check(cudaMemsetAsync(channel_sums(), 0, sizeof(ChannelSums), current_stream()));
  }

  ~Gpu() override {
    if (cudaDeviceSynchronize() != cudaSuccess) return;
    // LibTorch keeps a workspace for each stream that cuBLAS has used.
    at::cuda::clearCublasWorkspaces();
    c10::cuda::CUDACachingAllocator::emptyCache();
  }

  at::Device where() const override { return {at::kCUDA, index_}; }
  std::string name() const override { return name_; }
  at::ScalarType best_precision() const override { return has_bf16_ ? at::kBFloat16 : at::kHalf; }
  at::Generator generator() override { return at::cuda::detail::getDefaultCUDAGenerator(index_); }

  graph::Backend* backend() override { return &backend_; }
  Finding why_no_graphs() const override { return {}; }
  profile::ActivitySource& activity() override { return cupti_; }
  std::unique_ptr<graph::Marker> make_marker() override { return std::make_unique<EventMarker>(); }

  /// Not from LibTorch's pinned cache, which rounds sizes up to a power of two and never shrinks.
  at::Tensor staging_bytes(int64_t count) override {
    void* memory = nullptr;
    C10_CUDA_CHECK(cudaMallocHost(&memory, std::max<int64_t>(count, 1)));
    return at::from_blob(memory, {count}, [](void* owned) { cudaFreeHost(owned); }, at::kByte);
  }

  /// Changing to the copy engine and back takes longer than a kernel needs for a small batch.
  void transfer(const at::Tensor& target, const at::Tensor& source) override {
    constexpr size_t largest = 64 << 10;
    if (source.nbytes() >= 1 << 20 && target.is_cuda() && source.is_cpu() && source.is_pinned())
      return Device::transfer(target, uploaded_early(source));
    const auto suits = [](const at::Tensor& side) {
      return side.is_contiguous() && side.element_size() % 4 == 0 &&
             (side.is_cuda() || side.is_pinned());
    };
    if (source.nbytes() == 0 || source.nbytes() > largest || source.dtype() != target.dtype() ||
        !suits(source) || !suits(target)) {
      return Device::transfer(target, source);
    }
    launch_copy_words(source.const_data_ptr(), target.data_ptr(),
                      static_cast<int64_t>(source.nbytes() / 4));
  }

  int64_t reserved_bytes() override {
    return c10::cuda::CUDACachingAllocator::getDeviceStats(index_).reserved_bytes[0].current;
  }

  int64_t free_bytes() override {
    size_t free = 0;
    size_t total = 0;
    C10_CUDA_CHECK(cudaMemGetInfo(&free, &total));
    return static_cast<int64_t>(free);
  }

  void release_cached_memory() override { c10::cuda::CUDACachingAllocator::emptyCache(); }

  bool is_lost() override {
    // Only an error that has killed the context comes back after it has been read.
    std::ignore = cudaGetLastError();
    return cudaDeviceSynchronize() != cudaSuccess;
  }

 private:
  /// The host is steps ahead, so a large batch can travel while earlier steps still run.
  at::Tensor uploaded_early(const at::Tensor& source) {
    const c10::cuda::CUDAStream user = c10::cuda::getCurrentCUDAStream();
    const c10::cuda::CUDAStreamGuard aside(upload_stream_);
    at::Tensor copy = source.to(where(), /*non_blocking=*/true);
    uploaded_.record(upload_stream_);
    uploaded_.block(user);
    copy.record_stream(user);
    return copy;
  }

  SoleUse sole_use_;
  c10::DeviceIndex index_;
  std::string name_;
  bool has_bf16_;
  /// Its kernels go before those that run aside.
  c10::cuda::CUDAStreamGuard own_stream_;
  c10::cuda::CUDAStream upload_stream_ = c10::cuda::getStreamFromPool();
  at::cuda::CUDAEvent uploaded_;
  CuptiSource cupti_;
  GraphBackend backend_;
};

int driver_version() {
  int version = 0;
  cudaDriverGetVersion(&version);
  return version;
}

constexpr const char* driver_advice = "Install NVIDIA driver 580 or newer.";

}  // namespace
}  // namespace reprise::cuda

namespace reprise::graph {

GpuSearch find_gpu(int index) {
  using Level = run::Finding::Level;
  const auto only = [](Level level, std::string found, std::string advice) {
    return GpuSearch{{"GPU", level, std::move(found), std::move(advice)}};
  };
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  std::ignore = cudaGetLastError();
  const int driver = cuda::driver_version();
  if (driver == 0 || status == cudaErrorNoDevice || status == cudaErrorStubLibrary) {
    return only(Level::note, "no CUDA device",
                "Graphs need an NVIDIA GPU with driver 580 or newer.");
  }
  if (status == cudaErrorInsufficientDriver) {
    return only(Level::problem,
                fmt::format("the NVIDIA driver supports CUDA {}.{}, and Reprise needs 13.0",
                            driver / 1000, driver % 1000 / 10),
                cuda::driver_advice);
  }
  if (status == cudaSuccess && index >= count) {
    return only(Level::note, fmt::format("no CUDA device {}", index),
                fmt::format("They are numbered 0 to {}.", count - 1));
  }
  cudaDeviceProp gpu{};
  const cudaError_t error = status == cudaSuccess ? cudaGetDeviceProperties(&gpu, index) : status;
  if (error != cudaSuccess) {
    return only(Level::problem,
                fmt::format("the NVIDIA GPU cannot be used: {}", cudaGetErrorString(error)),
                "See whether nvidia-smi works; a new driver needs a reboot.");
  }
  const std::string found =
      fmt::format("{}, compute capability {}.{}, {}", gpu.name, gpu.major, gpu.minor,
                  format_bytes(static_cast<int64_t>(gpu.totalGlobalMem)));
  if (gpu.major * 10 + gpu.minor < 75) {
    return only(Level::problem, found + " is too old", "CUDA 13 needs compute capability 7.5.");
  }
  return {{"GPU", Level::ok, found},
          [index, gpu] {
            at::globalContext().lazyInitDevice(at::kCUDA);
            return std::make_unique<cuda::Gpu>(static_cast<c10::DeviceIndex>(index), gpu);
          },
          cuda::SoleUse::taken};
}

std::vector<run::Finding> examine_gpu_software() {
  using Level = run::Finding::Level;
  const int version = cuda::driver_version();
  run::Finding driver{"Driver", Level::ok,
                      fmt::format("for CUDA {}.{}", version / 1000, version % 1000 / 10)};
  if (version < 13000) driver = {"Driver", Level::problem, driver.found, cuda::driver_advice};
  if (version == 0)
    driver = {"Driver", Level::note, "no NVIDIA driver", "Only an NVIDIA GPU needs one."};

  uint32_t api = 0;
  cuptiGetVersion(&api);
  run::Finding cupti{"CUPTI", Level::ok, fmt::format("API version {}", api)};
  if (driver.level == Level::ok) {
    if (const cuda::CuptiSource source(0); !source.problem().empty()) {
      cupti = {"CUPTI", Level::note, source.problem(),
               "Training works, but recordings show no kernels."};
    }
  }
  return {driver, cupti};
}

}  // namespace reprise::graph
