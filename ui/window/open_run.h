#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <stop_token>

#include "remote/address.h"
#include "run/history.h"

namespace reprise::ui {

/// A run that the window shows, live or not.
struct OpenRun {
  bool live() const { return link->live(); }
  /// Gives a local copy of one of its files, on any thread.
  std::function<std::filesystem::path(const std::stop_token&)> source_of(
      const std::string& file) const;
  /// Reads for a moment at most, so that a long run does not hold up the window. True if it
  /// changed.
  bool read_on();
  /// Whether `read_on` has come to its last event.
  bool has_ended() const { return !was_live && !has_more; }

  std::filesystem::path folder;  ///< Empty until a new run has started.
  std::shared_ptr<run::RunLink> link;
  run::History history;
  bool is_sample = false;
  std::optional<remote::Address> address;  ///< Set for a run on another machine.

  // As of the last `read_on`.
  bool was_live = true;
  bool has_more = true;
  std::string preparation;
};

}  // namespace reprise::ui
