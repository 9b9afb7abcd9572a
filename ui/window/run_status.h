#pragma once

#include <string>

#include "window/open_run.h"

namespace reprise::ui {

/// A run's state in words.
struct RunStatus {
  enum class Tone { quiet, eager, waiting, good, bad };
  enum class Remedy { none, retry, restart };

  std::string brief;
  Tone tone = Tone::quiet;
  std::string explanation;  ///< What the user should know or do, if anything.
  Remedy remedy = Remedy::none;
};

RunStatus status_of(const OpenRun& run);

}  // namespace reprise::ui
