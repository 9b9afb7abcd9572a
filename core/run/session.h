#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <memory>
#include <mutex>
#include <thread>

#include "run/engine.h"
#include "run/event_log.h"
#include "run/run_folder.h"
#include "run/run_link.h"

namespace reprise::run {

/// A live run on a worker thread of this process.
///
/// Construction returns at once. If the input is bad, the only event is an EndEvent with the reason
/// and nothing is written. Otherwise a StartEvent comes first and an EndEvent last; a resumed run's
/// earlier events come before those. A process trains one run at a time.
class Session final : public RunLink, private Channel {
 public:
  /// To resume, `settings` has the run folder as `out`, and whatever else is to change.
  Session(std::shared_ptr<Engine> engine, Task task, Settings settings);
  /// Stops the run, which saves it, and waits.
  ~Session() override;

  void send(const Command& command) override;
  EventPage read_events(uint64_t offset) override;
  std::filesystem::path fetch(const std::string& file) override;
  std::string preparation() override;
  bool live() const override { return live_; }

 private:
  void emit_event(const Event& event) override;
  std::optional<Command> next_command(bool wait) override;
  void note_progress(std::string_view what, double share);
  EndEvent work(Engine& engine, Task task, Settings settings, std::optional<FolderLock>& lock);

  EventLog log_;
  std::mutex mutex_;
  std::condition_variable command_sent_;
  std::deque<Command> commands_;
  std::filesystem::path folder_;
  std::string preparation_;
  std::atomic<bool> live_ = true;
  std::thread worker_;
};

}  // namespace reprise::run
