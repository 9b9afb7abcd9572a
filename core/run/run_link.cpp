#include "run/run_link.h"

#include "run/event_log.h"
#include "run/run_folder.h"

namespace reprise::run {
namespace fs = std::filesystem;
namespace {

class StoredRun final : public RunLink {
 public:
  explicit StoredRun(fs::path folder) : folder_(std::move(folder)) {
    require_run(folder_);
    log_.follow(folder_ / events_name);
  }

  void send(const Command& /*command*/) override {}
  EventPage read_events(uint64_t offset) override { return log_.read(offset); }
  fs::path fetch(const std::string& file) override { return file_in_run(folder_, file); }
  bool live() const override { return false; }

 private:
  fs::path folder_;
  EventLog log_;
};

}  // namespace

std::unique_ptr<RunLink> open_run(const fs::path& folder) {
  return std::make_unique<StoredRun>(folder);
}

}  // namespace reprise::run
