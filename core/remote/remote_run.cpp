#include "remote/remote_run.h"

#include <thread>

#include "base/interruption.h"
#include "base/text.h"
#include "remote/connection.h"
#include "run/event_log.h"
#include "run/run_folder.h"
#include "trace/reader.h"

namespace reprise::remote {
namespace fs = std::filesystem;
namespace {

using namespace std::chrono_literals;

class RemoteRun final : public run::RunLink {
 public:
  /// `begin` starts or opens the run, and answers with its folder.
  RemoteRun(Host host, bool starts, std::function<Message(Connection&)> begin)
      : host_(std::move(host)), preparation_("Connecting to " + host_.name), is_starting_(starts) {
    follower_ = std::jthread([this, begin = std::move(begin)] {
      try {
        const auto first = std::make_shared<Connection>(host_, stop_.get_token());
        const std::string folder = begin(*first).fields.at("path");
        locked([&] { std::tie(connection_, folder_) = std::pair(first, folder); });
        follow();
      } catch (const std::exception& error) {
        const bool is_input = dynamic_cast<const InputError*>(&error) != nullptr;
        log_.append(run::EndEvent{0, run::Outcome::failed, error.what(), is_input});
      }
      live_ = false;
    });
  }

  ~RemoteRun() override { stop_.request_stop(); }

  void send(const run::Command& command) override {
    locked([&] { unsent_ += to_json(command) + "\n"; });
  }
  run::EventPage read_events(uint64_t offset) override { return log_.read(offset); }
  std::string preparation() override {
    return locked([&] { return preparation_; });
  }
  bool live() const override { return live_; }

  fs::path fetch(const std::string& file) override {
    fs::path copy = run::file_in_run(copies_.path() / "run", file);
    // Recordings never change.
    if (file.starts_with("traces/") && is_regular_file(copy)) return copy;
    return copy_here(run::file_in_run(locked([&] { return folder_; }), file), copy);
  }

  fs::path fetch_picture(const std::string& file) override {
    return copy_here(file,
                     run::file_in_run(copies_.path() / "data", fs::path(file).relative_path()));
  }

 private:
  fs::path copy_here(const fs::path& original, const fs::path& copy) {
    const std::lock_guard lock(fetching_);
    try {
      connected()->download(original, copy, trace::has_trace_name);
    } catch (const Disconnected&) {
      // The host hangs up on a connection that has been idle.
      locked([&] { connection_.reset(); });
      connected()->download(original, copy, trace::has_trace_name);
    }
    return copy;
  }

  template <typename Work>
  std::invoke_result_t<Work> locked(Work work) {
    const std::lock_guard lock(mutex_);
    return work();
  }

  std::shared_ptr<Connection> connected() {
    if (auto connection = locked([&] { return connection_; })) return connection;
    // The run has its place already, so no prefix asks for another.
    auto connection =
        std::make_shared<Connection>(Host{host_.name, host_.program}, stop_.get_token());
    const Message opening{{{"do", "open"},
                           {"path", locked([&] { return folder_; })},
                           {"was_starting", is_starting_.load()}}};
    while (connection->ask(opening).fields.contains("pending")) {
      locked([&] { preparation_ = "Starting"; });
      if (!sleep_unless(stop_.get_token(), 500ms)) throw Error("cancelled");
    }
    locked([&] { connection_ = connection; });
    return connection;
  }

  void follow() {
    for (auto pause = 0ms; sleep_unless(stop_.get_token(), pause);) {
      try {
        const nlohmann::json state = poll();
        if (!state.at("live") && !state.at("more")) return;
        pause = state.at("more") ? 0ms : 50ms;
      } catch (const Disconnected& error) {
        locked([&] {
          connection_.reset();
          preparation_ = fmt::format("Connecting again; {}", error.what());
        });
        pause = std::clamp<std::chrono::milliseconds>(2 * pause, 250ms, 30s);
      }
    }
  }

  /// The offset moves only with a whole answer, so no event is lost or comes twice.
  nlohmann::json poll() {
    const std::shared_ptr<Connection> connection = connected();
    Message reply = connection->ask({{{"do", "poll"}, {"offset", offset_}},
                                     locked([&] { return std::exchange(unsent_, {}); })});
    offset_ = reply.fields.at("offset");
    if (offset_ > 0) is_starting_ = false;
    for (const std::string& line : split(reply.bytes, "\n")) {
      std::optional<run::Event> event = run::parse_event(line);
      if (!event) continue;
      if (auto* start = std::get_if<run::StartEvent>(&*event)) {
        start->folder = Address{host_.name, folder_}.text();
      }
      log_.append(*event);
    }
    if (const std::string refusal = reply.fields.at("refusal"); !refusal.empty()) {
      log_.append(run::NoticeEvent{0, refusal});
    }
    locked([&] { preparation_ = reply.fields.at("preparation"); });
    return std::move(reply.fields);
  }

  Host host_;
  run::EventLog log_;
  TemporaryFolder copies_;
  uint64_t offset_ = 0;
  std::mutex mutex_, fetching_;
  std::shared_ptr<Connection> connection_;
  std::string folder_;
  std::string unsent_;
  std::string preparation_;
  std::atomic<bool> is_starting_;
  std::atomic<bool> live_ = true;
  std::stop_source stop_;
  std::jthread follower_;
};

}  // namespace

std::unique_ptr<run::RunLink> start_run(const Host& host, run::Task task, run::Settings settings) {
  return std::make_unique<RemoteRun>(
      host, /*starts=*/true,
      [task, settings = std::move(settings)](Connection& connection) mutable {
        for (auto& [key, text] : settings) {
          if (!run::is_exported(text)) continue;
          const fs::path here = run::absolute_path(text);
          if (is_regular_file(here)) text = connection.upload(here);
        }
        return connection.ask(
            {{{"do", "start"}, {"resume", task == run::Task::resume}, {"settings", settings}}});
      });
}

std::unique_ptr<run::RunLink> attach_run(const Host& host, const std::string& folder) {
  return std::make_unique<RemoteRun>(Host{host.name, host.program}, /*starts=*/false,
                                     [folder](Connection& connection) {
                                       return connection.ask({{{"do", "open"}, {"path", folder}}});
                                     });
}

std::optional<Address> find_run(const Host& host, const std::string& path,
                                const std::stop_token& stop) {
  const Message listing =
      Connection({host.name, host.program}, stop).ask({{{"do", "list"}, {"path", path}}});
  if (!listing.fields.at("is_run")) return std::nullopt;
  return Address{host.name, listing.fields.at("path")};
}

fs::path fetch_trace(const Host& host, const std::string& path, const fs::path& folder,
                     const std::stop_token& stop) {
  const fs::path name = fs::path(path).filename();
  fs::path copy = folder / (trace::has_trace_name(name) ? name : "ranks");
  Connection({host.name, host.program}, stop).download(path, copy, trace::has_trace_name);
  return copy;
}

}  // namespace reprise::remote
