#include "remote/server.h"

#include <fcntl.h>
#include <unistd.h>

#include <csignal>
#include <fstream>

#include "base/cache.h"
#include "base/interruption.h"
#include "base/text.h"
#include "remote/start_note.h"
#include "remote/wire.h"
#include "run/session.h"

namespace reprise::remote {
namespace fs = std::filesystem;
namespace {

using nlohmann::json;
using namespace std::chrono_literals;

/// A window asks many times a second, so this much silence means that it is gone.
constexpr auto longest_silence = 60s;

fs::path path_here(const std::string& text) {
  const fs::path path = fs::path(run::absolute_path(text.empty() ? "." : text)).lexically_normal();
  return path.has_filename() ? path : path.parent_path();
}

class Server {
 public:
  explicit Server(std::shared_ptr<run::Engine> engine) : engine_(std::move(engine)) {}

  Message answer(const Message& request) {
    using Handler = Message (Server::*)(const Message&);
    static const std::map<std::string, Handler> handlers = {
        {"start", &Server::start}, {"open", &Server::open}, {"poll", &Server::poll},
        {"list", &Server::list},   {"read", &Server::read}, {"write", &Server::write}};
    try {
      const auto handler = handlers.find(request.fields.at("do"));
      if (handler == handlers.end()) throw InputError("an unknown request");
      return (this->*handler->second)(request);
    } catch (const std::exception& error) {
      return {{{"error", error.what()}}};
    }
  }

  Message open(const Message& request) {
    const fs::path folder = path_here(request.fields.at("path"));
    if (owns_run_) throw InputError("this connection has a run already");
    if (request.fields.value("was_starting", false) && StartNote::is_pending(folder)) {
      return {{{"pending", true}}};
    }
    if (request.fields.value("was_starting", false)) StartNote::throw_refusal(folder);
    link_ = run::open_run(folder);
    return {{{"path", folder.string()}}};
  }

  /// Leaves the reason for a window that has not heard it.
  ~Server() {
    if (note_) note_->leave(refusal_);
  }

  bool trains() const { return owns_run_ && link_->live(); }

  /// Is called many times a second. Returns whether a signal has asked to end.
  bool attend() {
    if (note_) {
      const std::vector<run::Event> first = link_->read_events(0).events;
      const auto* end = first.empty() ? nullptr : std::get_if<run::EndEvent>(first.data());
      if (end) refusal_ = end->reason;
      if (!first.empty() && !end) note_.reset();
    }
    const bool interrupted = take_interruption();
    if (interrupted && owns_run_) link_->send(run::Stop{});
    return interrupted;
  }

 private:
  Message start(const Message& request) {
    if (link_) throw InputError("this connection has a run already");
    run::Settings settings = request.fields.at("settings");
    const bool chooses = settings["out"].empty();
    fs::path folder;
    do {
      folder = chooses ? run::next_run_folder(fs::absolute("runs"), settings["model"])
                       : path_here(settings["out"]);
      note_ = StartNote::claim(folder);
    } while (!note_ && chooses);
    if (!note_) throw InputError("{}: another run is starting there", folder.string());
    settings["out"] = folder;
    link_ = std::make_unique<run::Session>(
        engine_, request.fields.value("resume", false) ? run::Task::resume : run::Task::train,
        settings);
    owns_run_ = true;
    return {{{"path", folder.string()}}};
  }

  Message poll(const Message& request) {
    if (!link_) throw InputError("no run is open");
    std::string refusal;
    for (const std::string& line : split(request.bytes, "\n")) {
      try {
        if (const auto command = run::parse_command(line)) link_->send(*command);
      } catch (const InputError& error) {
        refusal = error.what();
      }
    }
    // Asked before reading, so that the last event is not missed.
    const bool live = link_->live();
    const run::EventPage page = link_->read_events(request.fields.at("offset"));
    Message reply{{{"offset", page.next_offset},
                   {"more", page.more},
                   {"live", live},
                   {"preparation", link_->preparation()},
                   {"refusal", refusal}}};
    if (!page.events.empty()) note_.reset();
    for (const run::Event& event : page.events) reply.bytes += to_json(event) + "\n";
    return reply;
  }

  /// A folder's files are named; a file has no names.
  Message list(const Message& request) {
    const fs::path path = path_here(request.fields.at("path"));
    if (!exists(path)) throw InputError("{}: no such file or folder", path.string());
    Message reply{{{"path", path.string()}, {"is_run", run::holds_run(path)}}};
    if (!is_directory(path)) return reply;
    reply.fields["names"] = json::array();
    for (const fs::directory_entry& entry : fs::directory_iterator(path)) {
      if (entry.is_regular_file())
        reply.fields["names"].push_back(entry.path().filename().string());
    }
    return reply;
  }

  /// The file stays open from its first piece on, since a checkpoint may be replaced meanwhile.
  Message read(const Message& request) {
    const size_t offset = request.fields.at("offset");
    if (offset == 0) reading_.emplace(path_here(request.fields.at("path")));
    if (!reading_) throw InputError("the transfer was cut off");
    return {{{"size", reading_->bytes().size()}},
            std::string(reading_->bytes().substr(offset, file_piece_bytes))};
  }

  /// Keeps a file in the cache under its own name, in a folder of its own.
  Message write(const Message& request) {
    if (request.fields.at("offset") == 0) writing_.emplace(cache_folder());
    if (!writing_) throw InputError("the transfer was cut off");
    const fs::path name = fs::path(request.fields.at("name").get<std::string>()).filename();
    std::ofstream file(writing_->path() / name, std::ios::binary | std::ios::app);
    if (!(file << request.bytes).flush()) {
      throw Error("cannot write to {}: {}", cache_folder().string(), last_system_error());
    }
    if (!request.fields.value("last", false)) return {};
    const size_t content =
        std::hash<std::string_view>()(MappedFile(writing_->path() / name).bytes());
    const fs::path folder = cached(fmt::format("sent-{:016x}", content ^ hash_value(name)),
                                   [&](const fs::path& place) { rename(writing_->path(), place); });
    return {{{"path", (folder / name).string()}}};
  }

  std::shared_ptr<run::Engine> engine_;
  std::unique_ptr<run::RunLink> link_;
  bool owns_run_ = false;
  std::unique_ptr<StartNote> note_;
  std::string refusal_;
  std::optional<MappedFile> reading_;
  std::optional<TemporaryFolder> writing_;
};

void converse(Server& server, int input, int output) {
  auto heard_at = std::chrono::steady_clock::now();
  Wire wire(input, output, [&] {
    const bool is_silent = std::chrono::steady_clock::now() - heard_at > longest_silence;
    if (server.attend() || is_silent) throw Disconnected("the window is gone");
  });
  wire.send({{{"reprise", {{"version", REPRISE_VERSION}, {"protocol", protocol_version}}}}});
  while (!server.attend()) {
    wire.send(server.answer(wire.receive()));
    heard_at = std::chrono::steady_clock::now();
  }
}

}  // namespace

void serve(std::shared_ptr<run::Engine> engine, const std::string& folder) {
  std::signal(SIGHUP, SIG_IGN);
  catch_interruption();
  Server server(std::move(engine));
  if (!folder.empty()) server.open({{{"path", folder}}});
  // What a library prints must not get among the messages.
  const int output = ::fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0);
  ::dup2(STDERR_FILENO, STDOUT_FILENO);
  try {
    converse(server, STDIN_FILENO, output);
  } catch (const Disconnected&) {
    ::close(output);
  }
  for (; server.trains(); std::this_thread::sleep_for(100ms)) server.attend();
  server.attend();
}

}  // namespace reprise::remote
