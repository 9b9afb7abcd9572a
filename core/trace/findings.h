#pragma once

#include <string>
#include <vector>

#include "trace/summary.h"

namespace reprise::trace {

enum class Cause : uint8_t {
  launches,
  between_replays,
  between_kernels,
  held_back,
  data_loader,
  sync,
  pageable_copy,
  allocation,
  communication,
  slow_rank
};

std::string_view to_string(Cause cause);
/// What one usually does about it in PyTorch.
std::string_view usual_fix(Cause cause);

/// One reason why steps take longer than their computation.
struct Finding {
  Cause cause = Cause::launches;
  std::string title;
  /// The mean for a step. No time counts twice, except that a slow rank explains communication.
  Nanos lost = 0;
  int64_t count = 0;           ///< In all steps together.
  SliceId example = no_slice;  ///< The worst case.
  std::string source;          ///< Empty unless the trace has Python stacks.
};

/// Its title and its source.
std::string headline(const Finding& finding);

}  // namespace reprise::trace
