#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "run/command.h"
#include "run/event.h"

namespace reprise::run {

struct EventPage {
  std::vector<Event> events;
  uint64_t next_offset = 0;
  int64_t damaged_lines = 0;
  bool more = false;  ///< Further events can be read at once.
};

/// A front end's way to one run, live or finished. No call waits for the GPU.
class RunLink {
 public:
  virtual ~RunLink() = default;

  /// Ignored unless the run is live. Throws InputError if it is another user's.
  virtual void send(const Command& command) = 0;

  /// At most about a megabyte of events, from 0 or from an earlier page's `next_offset`.
  virtual EventPage read_events(uint64_t offset) = 0;

  /// A local path for a file that an event names. It may take long, so any thread can call it.
  /// Throws InputError if the name leaves the run folder, and Error if the file cannot be had.
  virtual std::filesystem::path fetch(const std::string& file) = 0;

  /// What holds up the events, such as "Decoding images, 40 %".
  virtual std::string preparation() { return {}; }

  /// Whether commands are taken. Once false, the last event can be read.
  virtual bool live() const = 0;
};

/// A run that has ended, or that another process of this machine drives. Throws InputError if
/// `folder` holds no run.
std::unique_ptr<RunLink> open_run(const std::filesystem::path& folder);

}  // namespace reprise::run
