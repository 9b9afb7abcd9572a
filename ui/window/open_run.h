#pragma once

#include <filesystem>
#include <memory>

#include "run/history.h"

namespace reprise::ui {

/// A run that the window shows, live or not.
struct OpenRun {
  bool live() const { return link->live(); }
  /// Reads for a moment at most, so that a long run does not hold up the window. True if it
  /// changed.
  bool read_on();

  std::filesystem::path folder;  ///< Empty until a new run has started.
  std::unique_ptr<run::RunLink> link;
  run::History history;
  bool is_sample = false;
  bool has_more = true;
};

}  // namespace reprise::ui
