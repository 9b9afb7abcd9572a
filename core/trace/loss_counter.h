#pragma once

#include <map>

#include "trace/findings.h"
#include "trace/steps.h"

namespace reprise::trace {

/// Adds up by cause what steps lose time to.
class LossCounter {
 public:
  explicit LossCounter(const Trace& trace);

  void add_step(const StepFigures& step, const GpuActivity& activity);
  /// Largest first, without those under a thousandth of a step.
  std::vector<Finding> finish() &&;

 private:
  struct Key {
    Cause cause = Cause::launches;
    StringId what = 0;  ///< An operator's or a kernel's name, or a rank.
    StringId frame = 0;

    auto operator<=>(const Key&) const = default;
  };
  struct Tally {
    Nanos total = 0;
    Nanos worst = -1;
    int64_t count = 0;
    SliceId example = no_slice;
    SliceId latest = no_slice;
  };
  /// One rank's time in the collectives of one step.
  struct Stay {
    Nanos length = 0;
    int rank = 0;
    SliceId example = no_slice;

    auto operator<=>(const Stay&) const = default;
  };

  void note_collectives(const StepFigures& step, const std::vector<SliceId>& work);
  void add_slow_rank();
  void add(Key key, SliceId slice, Nanos lost);
  Key key_of_call(Cause cause, SliceId call) const;
  bool is_pageable_upload(SliceId work) const;
  bool uploads_pageable(SliceId call) const;
  void blame(SliceId slice, Nanos lost);
  std::vector<SliceId> culprits_in(const StepFigures& step) const;
  void add_gap(const Gap& gap, const std::vector<SliceId>& culprits);
  void add_exposed(TimeRange window, const std::vector<SliceId>& work);
  std::string title_of(Key key) const;

  const Trace& trace_;
  std::vector<std::optional<Cause>> causes_;
  std::map<Key, Tally> tallies_;
  std::map<int64_t, std::vector<Stay>> stays_;  ///< By the step's number.
  Nanos whole_ = 0;
  int64_t steps_ = 0;
  bool replays_ = false;
};

}  // namespace reprise::trace
