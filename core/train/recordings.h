#pragma once

#include <filesystem>
#include <future>

#include "profile/recorder.h"
#include "train/trainer.h"

namespace reprise::train {

/// A name in traces/ that starts with `stem` and that no file has, relative to the run folder.
std::string unused_trace_name(const std::filesystem::path& folder, const std::string& stem,
                              std::string_view ending = ".json.gz");
void save_trace(const trace::Trace& trace, const std::filesystem::path& file);

/// Records stretches of steps, one after another, and writes them in the background.
class Recordings {
 public:
  Recordings(Trainer& trainer, run::Channel& channel, std::filesystem::path folder);

  /// Takes the next steps, or adds them to the recording that is under way.
  void request(int64_t steps);
  bool is_due_to_start() const { return !recorder_ && is_wanted(); }
  bool is_due_to_end() const { return recorder_ && !is_wanted(); }
  bool is_recording() const { return recorder_.has_value(); }

  /// Both need an idle device.
  void start();
  void end();

  /// Runs the trainer's next step, inside the recording if there is one.
  void step();

 private:
  bool is_wanted() const;
  void gather(const trace::Trace& own);

  Trainer& trainer_;
  run::Channel& channel_;
  std::filesystem::path folder_;
  run::StepRange configured_;
  int64_t requested_until_ = 0;
  std::optional<profile::Recorder> recorder_;
  run::RecordingEvent event_;
  std::future<void> writing_;
};

}  // namespace reprise::train
