#include "run/run_link.h"

#include <fcntl.h>

#include "run/event_log.h"
#include "run/mailbox.h"
#include "run/run_folder.h"

namespace reprise::run {
namespace fs = std::filesystem;
namespace {

class StoredRun final : public RunLink {
 public:
  explicit StoredRun(fs::path folder) : folder_(std::move(folder)) {
    require_run(folder_);
    log_.follow(folder_ / events_name);
    events_ = FileHandle(folder_ / events_name, O_RDONLY);
  }

  void send(const Command& command) override {
    if (live()) post_command(folder_, command);
  }
  EventPage read_events(uint64_t offset) override { return log_.read(offset); }
  fs::path fetch(const std::string& file) override { return file_in_run(folder_, file); }
  bool live() const override { return events_.is_locked(); }

 private:
  fs::path folder_;
  EventLog log_;
  FileHandle events_;
};

}  // namespace

std::unique_ptr<RunLink> open_run(const fs::path& folder) {
  return std::make_unique<StoredRun>(folder);
}

}  // namespace reprise::run
