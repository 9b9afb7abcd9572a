#pragma once

#include <ATen/core/Generator.h>
#include <ATen/core/Tensor.h>

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "profile/activity.h"
#include "run/engine.h"

namespace reprise::graph {

class Graph {
 public:
  virtual ~Graph() = default;
  virtual void replay() = 0;
  virtual int64_t nodes() const = 0;
};

/// Captures graphs into one memory pool.
class Backend {
 public:
  virtual ~Backend() = default;
  /// Records the device work of `work` without running it. If this throws, eager work can go on,
  /// but every graph has to be destroyed and `reset` called before the next capture or replay.
  virtual std::unique_ptr<Graph> capture(const std::function<void()>& work) = 0;
  /// Takes a new pool, once no graph is left.
  virtual void reset() = 0;
};

/// A place in the device's queue of work.
class Marker {
 public:
  virtual ~Marker() = default;
  virtual void place() = 0;
  virtual bool reached() = 0;
  virtual void wait() = 0;
  virtual double ms_since(Marker& earlier) = 0;
};

/// What a run computes on. It is made, used and destroyed on one thread.
class Device {
 public:
  virtual ~Device() = default;

  virtual at::Device where() const = 0;
  virtual std::string name() const = 0;
  virtual at::ScalarType best_precision() const = 0;
  virtual at::Generator generator() = 0;

  /// Null where nothing can be captured; `why_no_graphs` then tells.
  virtual Backend* backend() = 0;
  virtual run::Finding why_no_graphs() const = 0;
  virtual profile::ActivitySource& activity() = 0;

  virtual std::unique_ptr<Marker> make_marker() = 0;
  /// Host memory that the device copies from and to without holding up the host.
  virtual at::Tensor staging_bytes(int64_t count) = 0;
  /// Copies in the device's queue. Either side may be staging memory.
  virtual void transfer(const at::Tensor& target, const at::Tensor& source) {
    target.copy_(source, /*non_blocking=*/true);
  }
  virtual int64_t reserved_bytes() = 0;
  virtual int64_t free_bytes() = 0;
  virtual void release_cached_memory() = 0;
  /// Whether an error has left the device unusable until the program restarts.
  virtual bool is_lost() = 0;
};

/// What the search for an NVIDIA GPU found. The build picks one of two implementations.
struct GpuSearch {
  /// `note` means that there is none to use, `problem` that one is there but unusable.
  run::Finding finding;
  /// Set if the finding is `ok`. Throws Error while `in_use`: the allocator, cuBLAS's workspaces
  /// and CUPTI belong to the whole program, so a second user could break the first one's graphs.
  std::function<std::unique_ptr<Device>()> open;
  bool in_use = false;
};
GpuSearch find_gpu(int index);

/// The driver and CUPTI, for `reprise doctor`.
std::vector<run::Finding> examine_gpu_software();

/// From the `device` option: auto, cpu, cuda or cuda:N. Throws Error.
std::unique_ptr<Device> open_device(const std::string& choice);

}  // namespace reprise::graph
