#include "run/session.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "run/config_file.h"
#include "run/mailbox.h"
#include "run/report.h"
#include "run/run_folder.h"

namespace reprise::run {
namespace fs = std::filesystem;
namespace {

/// The random generator and the deterministic switch belong to the whole process.
std::mutex one_run_at_a_time;

/// What a checkpoint's tensors and its place in the data depend on.
bool is_fixed_for_a_run(const std::string& key) {
  constexpr std::array fixed = {"model", "weights", "optimizer", "seed", "batch", "seq_len"};
  return key.starts_with(architecture_prefix) || std::ranges::contains(fixed, key);
}

Settings resumed_settings(const fs::path& folder, const Settings& checked) {
  Settings stored = read_config(folder / config_name);
  for (const auto& [key, text] : checked) {
    // An exported file may have moved. The checkpoint tells whether it is the same model.
    const bool has_moved = key == "model" && is_exported(text) && is_exported(stored[key]);
    if (is_fixed_for_a_run(key) && stored[key] != text && !has_moved) {
      throw InputError(
          "{} cannot change from '{}' when a run is resumed; start a new run from its weights", key,
          stored[key]);
    }
  }
  return overlay(stored, checked);
}

void write_config(const fs::path& folder, const RunConfig& config) {
  Settings settings = to_settings(config);
  // Without its own address the folder can be moved, and its config starts a new run.
  settings.erase("out");
  write_atomically(folder / config_name, to_yaml(settings));
}

/// False if it was there.
bool make_folder(const fs::path& folder) {
  std::error_code error;
  const bool is_new = fs::create_directories(folder, error);
  if (error) throw InputError("{}: cannot make the folder: {}", folder.string(), error.message());
  return is_new;
}

}  // namespace

Session::Session(std::shared_ptr<Engine> engine, Task task, Settings settings) {
  worker_ = std::thread([this, engine = std::move(engine), task, settings = std::move(settings)] {
    EndEvent end{.outcome = Outcome::failed};
    // Held until the last event is written.
    std::optional<FolderLock> lock;
    try {
      end = work(*engine, task, settings, lock);
    } catch (const std::exception& error) {
      end.reason = error.what();
      end.bad_input = dynamic_cast<const InputError*>(&error) != nullptr;
    }
    if (const std::string cause = log_.write_error();
        !cause.empty() && end.outcome != Outcome::failed) {
      end.outcome = Outcome::failed;
      end.reason = fmt::format("cannot write {}: {}", (folder_ / events_name).string(), cause);
    }
    log_.append(end);
    lock.reset();
    live_ = false;
  });
}

Session::~Session() {
  send(Stop{});
  worker_.join();
}

EndEvent Session::work(Engine& engine, Task task, Settings settings,
                       std::optional<FolderLock>& lock) {
  const std::unique_lock alone(one_run_at_a_time, std::try_to_lock);
  if (!alone) throw Error("another run is training in this program; stop it first");

  Settings given;
  if (task == Task::resume) {
    const fs::path folder = settings["out"];
    require_run(folder);
    lock.emplace(folder);
    for (const auto& [key, text] : settings) set(given, key, text);
    settings = resumed_settings(folder, given);
  }
  if (settings["model"].empty()) throw InputError("no model is set; `reprise models` lists them");
  RunConfig config =
      make_config(engine.model_defaults(settings["model"], !settings["weights"].empty()), settings);
  for (const auto& [key, text] : given) config.given_anew.insert(key);
  if (!lock && !config.out.empty()) require_room_for_run(config.out);

  const std::unique_ptr<Job> job =
      engine.prepare(task, config, std::bind_front(&Session::note_progress, this));

  fs::path folder = config.out;
  // Of two runs that start together, the one that makes the folder has it.
  while (folder.empty()) {
    folder = next_run_folder(fs::absolute("runs"), config.model);
    if (!make_folder(folder)) folder.clear();
  }
  if (!lock) {
    make_folder(folder);
    lock.emplace(folder);
    // Another process may have been here while the job was prepared.
    require_room_for_run(folder);
  }
  write_config(folder, job->config());
  {
    const std::lock_guard guard(mutex_);
    folder_ = folder;
    preparation_.clear();
  }
  const Mailbox mailbox(folder, std::bind_front(&Session::send, this));
  log_.attach(folder / events_name);
  return job->run(*this, folder);
}

void Session::note_progress(std::string_view what, double share) {
  const std::lock_guard guard(mutex_);
  preparation_ = describe_progress(what, share);
  const auto stops = [](const Command& command) { return std::holds_alternative<Stop>(command); };
  if (std::ranges::any_of(commands_, stops)) throw Error("stopped before the first step");
}

std::string Session::preparation() {
  const std::lock_guard guard(mutex_);
  return preparation_;
}

void Session::send(const Command& command) {
  if (!live_) return;
  const std::lock_guard guard(mutex_);
  commands_.push_back(command);
  command_sent_.notify_one();
}

std::optional<Command> Session::next_command(bool wait) {
  std::unique_lock guard(mutex_);
  if (wait) command_sent_.wait(guard, [this] { return !commands_.empty(); });
  if (commands_.empty()) return std::nullopt;
  Command command = std::move(commands_.front());
  commands_.pop_front();
  return command;
}

void Session::emit_event(const Event& event) { log_.append(event); }

EventPage Session::read_events(uint64_t offset) { return log_.read(offset); }

fs::path Session::fetch(const std::string& file) {
  const std::lock_guard guard(mutex_);
  return file_in_run(folder_, file);
}

}  // namespace reprise::run
