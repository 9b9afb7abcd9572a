#pragma once

#include <ATen/core/Tensor.h>

#include <memory>
#include <string>
#include <vector>

#include "run/launch.h"

namespace reprise::train {

/// The processes of a data-parallel run. Rank 0 has the run folder and takes the commands. All
/// ranks make the same calls in the same order; each throws Error if another rank has ended.
class Ranks {
 public:
  virtual ~Ranks() = default;

  virtual int rank() const = 0;
  virtual int size() const = 0;
  /// The `device` option as this rank has to read it.
  virtual std::string own_device(const std::string& choice) const = 0;

  /// In place and in the device's queue, so that it can be captured.
  virtual void average(const at::Tensor& values) = 0;
  /// Overwrites it with rank 0's.
  virtual void take_from_first(const at::Tensor& values) = 0;
  /// Every rank's text, by rank.
  virtual std::vector<std::string> exchange(const std::string& text) = 0;
  /// Tells the others why this one is about to end.
  virtual void give_up(const std::string& reason) = 0;
};

std::unique_ptr<Ranks> one_rank();

/// Waits for the others of `launch`. Throws Error.
std::unique_ptr<Ranks> meet_ranks(const run::Launch& launch, const run::OnProgress& progress = {});

/// Joins those that torchrun, Slurm or rank 0 has started. Without any, rank 0 starts `count` - 1
/// copies of this program. Throws Error.
std::shared_ptr<Ranks> join_ranks(int64_t count, const run::OnProgress& progress);

}  // namespace reprise::train
