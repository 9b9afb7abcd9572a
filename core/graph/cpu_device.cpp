#include "graph/cpu_device.h"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/ops/empty.h>
#include <unistd.h>

#include <charconv>
#include <chrono>
#include <fstream>

#include "base/error.h"
#include "base/text.h"

namespace reprise::graph {
namespace {

class ClockMarker final : public Marker {
 public:
  void place() override { time_ = std::chrono::steady_clock::now(); }
  bool reached() override { return true; }
  void wait() override {}
  double ms_since(Marker& earlier) override {
    const auto passed = time_ - static_cast<ClockMarker&>(earlier).time_;
    return std::chrono::duration<double, std::milli>(passed).count();
  }

 private:
  std::chrono::steady_clock::time_point time_;
};

int gpu_index(std::string_view choice) {
  if (choice == "auto" || choice == "cuda") return 0;
  int index = -1;
  const bool is_number =
      choice.starts_with("cuda:") &&
      std::from_chars(choice.begin() + 5, choice.end(), index).ptr == choice.end();
  if (is_number && index >= 0) return index;
  throw InputError("device: '{}' is not auto, cpu, cuda or cuda:N", choice);
}

}  // namespace

at::Generator CpuDevice::generator() { return at::detail::getDefaultCPUGenerator(); }

std::unique_ptr<Marker> CpuDevice::make_marker() { return std::make_unique<ClockMarker>(); }

at::Tensor CpuDevice::staging_bytes(int64_t count) { return at::empty({count}, at::kByte); }

int64_t CpuDevice::reserved_bytes() {
  int64_t size = 0;
  int64_t resident = 0;
  std::ifstream("/proc/self/statm") >> size >> resident;
  return resident * ::sysconf(_SC_PAGESIZE);
}

int64_t CpuDevice::free_bytes() {
  return ::sysconf(_SC_PHYS_PAGES) * ::sysconf(_SC_PAGESIZE) - reserved_bytes();
}

std::unique_ptr<Device> open_device(const std::string& choice) {
  using Level = run::Finding::Level;
  const std::string wanted = lowercase(choice);
  if (wanted == "cpu") {
    return std::make_unique<CpuDevice>(
        run::Finding{.found = "no CUDA device is used, since device is cpu",
                     .advice = "Set device to auto to train on an NVIDIA GPU."});
  }
  const GpuSearch search = find_gpu(gpu_index(wanted));
  const run::Finding& gpu = search.finding;
  if (gpu.level == Level::ok) return search.open();
  if (gpu.level == Level::note && wanted == "auto") return std::make_unique<CpuDevice>(gpu);
  if (gpu.level == Level::note)
    throw InputError("device {}: {}. {}", wanted, gpu.found, gpu.advice);
  throw Error("{}. {} To train on the CPU, set device to cpu.", gpu.found, gpu.advice);
}

}  // namespace reprise::graph
