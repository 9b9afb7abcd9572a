#include "run/event_log.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <system_error>

#include "base/error.h"
#include "base/text.h"

namespace reprise::run {
namespace {

/// Also the longest line that is read.
constexpr size_t page_bytes = 1 << 20;

}  // namespace

void EventLog::follow(const std::filesystem::path& file) {
  const std::lock_guard lock(mutex_);
  file_ = FileHandle(file, O_RDONLY | O_NONBLOCK);
}

void EventLog::attach(const std::filesystem::path& file) {
  FileHandle handle(file, O_RDWR | O_CREAT);
  const uint64_t whole_lines = MappedFile(file).bytes().rfind('\n') + 1;
  std::filesystem::resize_file(file, whole_lines);
  const std::lock_guard lock(mutex_);
  file_ = std::move(handle);
  appending_ = true;
  written_ = whole_lines;
}

void EventLog::append(const Event& event) {
  const std::string line = to_json(event) + "\n";
  const std::lock_guard lock(mutex_);
  waiting_ += line;
  if (appending_) write_waiting();
}

void EventLog::write_waiting() {
  while (!waiting_.empty()) {
    const ssize_t count = ::pwrite(file_.get(), waiting_.data(), waiting_.size(), written_);
    if (count < 0) {
      write_error_ = std::generic_category().message(errno);
      return;
    }
    waiting_.erase(0, count);
    written_ += count;
  }
  write_error_.clear();
}

std::string EventLog::write_error() const {
  const std::lock_guard lock(mutex_);
  return write_error_;
}

std::string EventLog::bytes_from(uint64_t offset, size_t count) const {
  const std::lock_guard lock(mutex_);
  std::string bytes;
  if (file_) {
    const auto size = static_cast<uint64_t>(std::max<off_t>(::lseek(file_.get(), 0, SEEK_END), 0));
    bytes.resize(std::min<uint64_t>(count, size - std::min(offset, size)));
    bytes.resize(std::max<ssize_t>(::pread(file_.get(), bytes.data(), bytes.size(), offset), 0));
  }
  const uint64_t end = offset + bytes.size();
  if (end >= written_ && end - written_ < waiting_.size()) {
    bytes.append(waiting_, end - written_, count - bytes.size());
  }
  return bytes;
}

EventPage EventLog::read(uint64_t offset) const {
  const std::string bytes = bytes_from(offset, page_bytes);
  EventPage page{.more = bytes.size() == page_bytes};
  size_t length = bytes.rfind('\n') + 1;
  if (length == 0 && page.more) length = bytes.size();
  page.next_offset = offset + length;
  for (const std::string& line : split(std::string_view(bytes).substr(0, length), "\n")) {
    if (std::optional<Event> event = parse_event(line)) {
      page.events.push_back(std::move(*event));
    } else {
      ++page.damaged_lines;
    }
  }
  return page;
}

}  // namespace reprise::run
