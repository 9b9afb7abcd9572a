#include "train/recordings.h"

#include "base/files.h"
#include "trace/writer.h"

namespace reprise::train {

std::string unused_trace_name(const std::filesystem::path& folder, const std::string& stem,
                              std::string_view ending) {
  std::string name = fmt::format("traces/{}{}", stem, ending);
  for (int number = 2; std::filesystem::exists(folder / name); ++number) {
    name = fmt::format("traces/{}-take-{}{}", stem, number, ending);
  }
  return name;
}

void save_trace(const trace::Trace& trace, const std::filesystem::path& file) {
  std::filesystem::create_directories(file.parent_path());
  trace::write_trace(trace, file);
}

Recordings::Recordings(Trainer& trainer, run::Channel& channel, std::filesystem::path folder)
    : trainer_(trainer),
      channel_(channel),
      folder_(std::move(folder)),
      configured_(run::parse_step_range(trainer.config().record)) {}

void Recordings::request(int64_t steps) { requested_until_ = trainer_.progress().step + steps; }

bool Recordings::is_wanted() const {
  const int64_t next = trainer_.progress().step + 1;
  return next <= requested_until_ || (configured_.first <= next && next <= configured_.last);
}

void Recordings::start() {
  event_ = {.first_step = trainer_.progress().step + 1};
  recorder_.emplace(trainer_.device().activity());
}

void Recordings::step() {
  if (recorder_) recorder_->begin_step(trainer_.progress().step + 1);
  event_.mode = trainer_.step();
  if (recorder_) recorder_->end_step();
}

/// The ranks need not share a file system, so rank 0 writes for them all.
void Recordings::gather(const trace::Trace& own) {
  Ranks& ranks = trainer_.ranks();
  const std::vector<std::string> files = ranks.exchange(trace::to_gzip(own, ranks.rank()));
  if (ranks.rank() > 0) return;
  try {
    create_directories(folder_ / event_.file);
    for (size_t rank = 0; rank < files.size(); ++rank) {
      write_atomically(folder_ / event_.file / fmt::format("rank-{}.json.gz", rank), files[rank]);
    }
    channel_.emit_event(event_);
  } catch (const std::exception& error) {
    channel_.emit_event(run::NoticeEvent{event_.last_step, error.what()});
  }
}

void Recordings::end() {
  profile::Recording recording = recorder_->finish();
  recorder_.reset();
  // At most two recordings are in memory.
  if (writing_.valid()) writing_.get();
  event_.last_step = trainer_.progress().step;
  const bool has_ranks = trainer_.ranks().size() > 1;
  event_.file =
      unused_trace_name(folder_, fmt::format("steps-{}-{}", event_.first_step, event_.last_step),
                        has_ranks ? "" : ".json.gz");
  event_.dropped = recording.gpu.dropped;
  event_.note = recording.gpu.problem;
  if (has_ranks) return gather(profile::to_trace(std::move(recording), trainer_.device().name()));
  writing_ = std::async(std::launch::async, [this, recording = std::move(recording), event = event_,
                                             device = trainer_.device().name()]() mutable {
    try {
      save_trace(profile::to_trace(std::exchange(recording, {}), device), folder_ / event.file);
      channel_.emit_event(event);
    } catch (const std::exception& error) {
      channel_.emit_event(run::NoticeEvent{event.last_step, error.what()});
    }
  });
}

}  // namespace reprise::train
