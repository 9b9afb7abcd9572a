#include "remote/connection.h"

#include <fcntl.h>
#include <sys/socket.h>

#include <thread>

#include "base/text.h"
#include "run/run_folder.h"

namespace reprise::remote {
namespace fs = std::filesystem;
namespace {

/// ssh hands the name to ProxyCommand's shell, and would read a leading dash as an option.
void require_host_name(const std::string& name) {
  const auto is_plain = [](char letter) {
    return std::isalnum(letter, std::locale::classic()) ||
           std::string_view("._-@+").contains(letter);
  };
  if (!name.empty() && name[0] != '-' && std::ranges::all_of(name, is_plain)) return;
  throw InputError("'{}' is not a host; write user@host, and put a port or a key in ~/.ssh/config",
                   name);
}

/// One word for the shell on the host, which still expands a leading "~/".
std::string shell_word(std::string_view text) {
  return text.starts_with("~/") ? "~/" + shell_quoted(text.substr(2)) : shell_quoted(text);
}

std::string program_on(const Host& host) {
  const char* chosen = std::getenv("REPRISE_REMOTE_PROGRAM");
  return !host.program.empty() ? host.program : chosen && *chosen ? chosen : "reprise";
}

std::vector<std::string> ssh_command(const Host& host) {
  // Nobody is there to type a password when the window connects again by itself.
  return {"ssh",
          "-T",
          "-oBatchMode=yes",
          "-oClearAllForwardings=yes",
          "-oConnectTimeout=15",
          "-oServerAliveInterval=5",
          "-oServerAliveCountMax=3",
          "--",
          host.name,
          fmt::format("{} {} attach", host.prefix, shell_word(program_on(host)))};
}

}  // namespace

Connection::Connection(const Host& host, std::stop_token stop) : host_(host) {
  require_host_name(host.name);
  {
    std::array<int, 2> ends{};
    if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
      throw Error("cannot talk to ssh: {}", last_system_error());
    }
    socket_ = FileHandle(ends[0]);
    const FileHandle far_end(ends[1]);
    const FileHandle errors(scratch_.path() / "errors", O_WRONLY | O_CREAT);
    ssh_.emplace(ssh_command(host), Subprocess::Setup{ends[1], ends[1], errors.get()});
  }
  wire_.emplace(socket_.get(), socket_.get(), [stop = std::move(stop)] {
    if (stop.stop_requested()) throw Error("cancelled");
  });
  try {
    greet();
  } catch (const Disconnected& loss) {
    explain(loss);
  }
}

void Connection::greet() {
  std::string line;
  while (!line.contains(greeting_start)) line = wire_->receive_line();
  const auto other = nlohmann::json::parse(line.substr(line.find(greeting_start))).at("reprise");
  if (other.value("protocol", 0) != protocol_version) {
    throw InputError(
        "{} has Reprise {}, which cannot talk to this one, {}; install the same on both",
        host_.name, other.value("version", "of another version"), REPRISE_VERSION);
  }
  greeted_ = true;
}

void Connection::explain(const Disconnected& loss) {
  for (int tries = 0; tries < 50 && !ssh_->status(); ++tries) {
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  const std::vector<std::string> said =
      split(MappedFile(scratch_.path() / "errors").bytes(), "\r\n");
  const std::string cause = fmt::format("{:.300}", said.empty() ? loss.what() : said.back());
  const int status = ssh_->status().value_or(0);
  if (greeted_) throw Disconnected("{}: {}", host_.name, cause);
  if (status == 255) {
    throw Disconnected("cannot reach {0}: {1} (`ssh {0}` has to work without asking anything)",
                       host_.name, cause);
  }
  if (status == 126 || status == 127) {
    throw Disconnected(
        "{} cannot run {}: {}. Unpack Reprise's server tarball there, and give its bin/reprise as "
        "the program",
        host_.name, program_on(host_), cause);
  }
  throw Disconnected("{} on {} did not answer as Reprise {} does: {}", program_on(host_),
                     host_.name, REPRISE_VERSION, cause);
}

Message Connection::ask(Message request) {
  const std::lock_guard lock(asking_);
  try {
    wire_->send(std::move(request));
    Message reply = wire_->receive();
    if (!reply.fields.contains("error")) return reply;
    throw InputError("{}: {}", host_.name, reply.fields["error"].get<std::string>());
  } catch (const Disconnected& loss) {
    explain(loss);
  }
}

void Connection::download_file(const std::string& path, const fs::path& target) {
  const std::lock_guard lock(transferring_);
  create_directories(target.parent_path());
  const TemporaryFolder unfinished(target.parent_path());
  const FileHandle file(unfinished.path() / "file", O_WRONLY | O_CREAT);
  for (size_t offset = 0, size = 1; offset < size;) {
    const Message piece = ask({{{"do", "read"}, {"path", path}, {"offset", offset}}});
    if (!write_all(file.get(), piece.bytes)) {
      throw Error("cannot write {}: {}", target.string(), last_system_error());
    }
    offset += file_piece_bytes;
    size = piece.fields.at("size");
  }
  rename(unfinished.path() / "file", target);
}

void Connection::download(const std::string& path, const fs::path& target,
                          const std::function<bool(const fs::path&)>& wants) {
  const Message listing = ask({{{"do", "list"}, {"path", path}}});
  if (!listing.fields.contains("names")) return download_file(path, target);
  create_directories(target);
  for (const std::string name : listing.fields["names"]) {
    if (wants(name)) download_file(fs::path(path) / name, run::file_in_run(target, name));
  }
}

std::string Connection::upload(const fs::path& file) {
  const std::lock_guard lock(transferring_);
  const MappedFile content(file);
  for (size_t offset = 0;; offset += file_piece_bytes) {
    const bool last = offset + file_piece_bytes >= content.bytes().size();
    const Message reply = ask(
        {{{"do", "write"}, {"name", file.filename().string()}, {"offset", offset}, {"last", last}},
         std::string(content.bytes().substr(offset, file_piece_bytes))});
    if (last) return reply.fields.at("path");
  }
}

}  // namespace reprise::remote
