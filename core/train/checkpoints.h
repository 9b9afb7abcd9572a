#pragma once

#include <filesystem>
#include <future>
#include <limits>

#include "train/trainer.h"

namespace reprise::train {

/// Throws InputError, which names `file`, unless every tensor has its place and every place its
/// tensor.
void load_weights(Store& store, const data::TensorFile& content, const std::filesystem::path& file,
                  const std::function<bool(const std::string&)>& is_left_out = {},
                  std::map<std::string, at::Tensor> fixed = {});

/// Restores all that a run needs to go on, in place. Throws InputError.
void load_checkpoint(Trainer& trainer, const std::filesystem::path& file);

/// That of a run's best checkpoint, which may be newer than its last. `data` is as the recipe
/// describes it. Throws InputError.
double best_score_in(const std::filesystem::path& folder, const std::string& data);

/// One checkpoint file. The device copies the state to the host in its stream and a thread writes
/// it, so the steps go on meanwhile.
class CheckpointFile {
 public:
  CheckpointFile(Trainer& trainer, run::Channel& channel, std::filesystem::path folder,
                 std::string_view name);

  /// Replaces a copy that is still waiting. It is written once `due_after` has a finite loss.
  void stage(const FlatState& state, data::TensorFile extras, int64_t due_after);
  bool is_idle() const { return !waiting_ && !writing_.valid(); }
  /// Starts or ends a write, if it is time. With `wait`, until nothing more is due.
  void advance(int64_t last_finite_step, bool wait);
  /// Of the latest write, if it failed.
  const std::string& error() const { return error_; }

 private:
  struct Copy {
    FlatState state;
    data::TensorFile content;
    std::unique_ptr<graph::Marker> copied;
    int64_t step = 0;
    int64_t due_after = 0;
  };

  void end_write();

  Trainer& trainer_;
  run::Channel& channel_;
  std::filesystem::path folder_;
  std::string name_;
  std::unique_ptr<Copy> waiting_, written_;
  std::string error_;
  std::future<void> writing_;
};

/// The last checkpoint has all that a resume needs; the best has the validated weights alone.
class Checkpoints {
 public:
  static constexpr double no_score = -std::numeric_limits<double>::infinity();

  Checkpoints(Trainer& trainer, run::Channel& channel, const std::filesystem::path& folder,
              double best_score);

  /// Saves the last checkpoint as soon as the writer is free.
  void request() { requested_ = true; }
  void offer_best(double score);
  /// Between steps.
  void advance(int64_t last_finite_step);
  /// Writes all that is requested and waits. No step may be in flight.
  void flush();
  /// Waits for what is being written and drops the rest, whose weights may be at fault.
  void finish_safe_writes(int64_t last_finite_step);
  const std::string& error() const { return last_.error(); }

 private:
  void stage_last();

  Trainer& trainer_;
  CheckpointFile last_, best_;
  double best_score_;
  bool requested_ = false;
};

}  // namespace reprise::train
