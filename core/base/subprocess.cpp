#include "base/subprocess.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <system_error>

#include "base/error.h"

namespace reprise {
namespace {

std::vector<char*> null_ended(const std::vector<std::string>& words) {
  std::vector<char*> pointers(words.size() + 1);
  std::ranges::transform(words, pointers.begin(),
                         [](const std::string& word) { return const_cast<char*>(word.c_str()); });
  return pointers;
}

std::vector<std::string> over_own_environment(std::vector<std::string> changes) {
  const auto changed = std::ssize(changes);
  for (char* const* entry = environ; *entry; ++entry) {
    const std::string_view own = *entry;
    const auto replaces = [&](const std::string& change) {
      return change.starts_with(own.substr(0, own.find('=') + 1));
    };
    if (std::none_of(changes.begin(), changes.begin() + changed, replaces))
      changes.emplace_back(own);
  }
  return changes;
}

}  // namespace

Subprocess::Subprocess(const std::vector<std::string>& command, const Setup& setup) {
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  for (const auto& [from, to] : {std::pair(setup.input, STDIN_FILENO),
                                 {setup.output, STDOUT_FILENO},
                                 {setup.errors, STDERR_FILENO}}) {
    if (from) {
      posix_spawn_file_actions_adddup2(&files, *from, to);
    } else if (to != STDERR_FILENO) {
      posix_spawn_file_actions_addopen(&files, to, "/dev/null", O_RDWR, 0);
    }
  }
  posix_spawn_file_actions_addclosefrom_np(&files, STDERR_FILENO + 1);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);
  const int error =
      posix_spawnp(&id_, command[0].c_str(), &files, &attributes, null_ended(command).data(),
                   null_ended(over_own_environment(setup.environment)).data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&files);
  if (error != 0) {
    throw Error("cannot start {}: {}", command[0], std::generic_category().message(error));
  }
}

Subprocess::~Subprocess() {
  signal(SIGKILL);
  wait();
}

void Subprocess::signal(int number) const {
  if (!status_) ::kill(id_, number);
}

void Subprocess::collect(int flags) {
  int raw = 0;
  if (status_ || TEMP_FAILURE_RETRY(::waitpid(id_, &raw, flags)) == 0) return;
  status_ = WIFEXITED(raw) ? WEXITSTATUS(raw) : 128 + WTERMSIG(raw);
}

std::optional<int> Subprocess::status() {
  collect(WNOHANG);
  return status_;
}

int Subprocess::wait() {
  collect(0);
  return *status_;
}

}  // namespace reprise
