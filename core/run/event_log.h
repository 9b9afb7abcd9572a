#pragma once

#include <cstdint>
#include <filesystem>
#include <mutex>
#include <string>

#include "base/files.h"
#include "run/run_link.h"

namespace reprise::run {

/// A run's events, as the bytes of events.jsonl. Each is written as it comes. What the file cannot
/// take, because there is none yet or the disk is full, waits in memory and can still be read.
class EventLog {
 public:
  /// Opens `file` to read alone.
  void follow(const std::filesystem::path& file);
  /// Opens `file` to append, dropping a torn last line. Comes before the first `append`.
  void attach(const std::filesystem::path& file);

  void append(const Event& event);
  EventPage read(uint64_t offset) const;

  /// Why events are waiting for the attached file, or nothing if none are.
  std::string write_error() const;

 private:
  void write_waiting();
  std::string bytes_from(uint64_t offset, size_t count) const;

  mutable std::mutex mutex_;
  FileHandle file_;
  bool appending_ = false;
  uint64_t written_ = 0;
  std::string waiting_;
  std::string write_error_;
};

}  // namespace reprise::run
