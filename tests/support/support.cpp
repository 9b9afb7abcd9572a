#include "support/support.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <fstream>

#include "base/error.h"
#include "base/files.h"

namespace reprise::testing {
namespace fs = std::filesystem;
namespace {

// RapidCheck reads its seed from the environment alone. A seed that is already there stands.
[[maybe_unused]] const int seeded = ::setenv("RC_PARAMS", "seed=2027", 0);

// No test touches the user's own cache.
const TemporaryFolder cache;
[[maybe_unused]] const int cache_is_set = ::setenv("XDG_CACHE_HOME", cache.path().c_str(), 1);

}  // namespace

fs::path TempFolder::write(std::string_view name, std::string_view content) const {
  fs::path file = path() / name;
  fs::create_directories(file.parent_path());
  std::ofstream(file, std::ios::binary) << content;
  return file;
}

std::string read_file(const fs::path& path) { return std::string(MappedFile(path).bytes()); }

fs::path test_data() {
  const char* folder = std::getenv("REPRISE_TEST_DATA");
  return folder ? folder : "";
}

Process::Process(const std::vector<std::string>& command) {
  std::vector<char*> arguments;
  arguments.reserve(command.size() + 1);
  for (const std::string& word : command) arguments.push_back(const_cast<char*>(word.c_str()));
  arguments.push_back(nullptr);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  const int flags = O_WRONLY | O_CREAT;
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, (output_ / "out").c_str(), flags, 0600);
  posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, (output_ / "err").c_str(), flags, 0600);
  const int failed = posix_spawnp(&id_, arguments[0], &actions, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (failed != 0) throw Error("cannot start {}", command[0]);
}

Process::~Process() {
  if (id_ == 0) return;
  signal(SIGKILL);
  ::waitpid(id_, nullptr, 0);
}

void Process::signal(int number) const {
  if (id_ != 0) ::kill(id_, number);
}

Process::Result Process::wait() {
  int status = 0;
  ::waitpid(std::exchange(id_, 0), &status, 0);
  return {WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status),
          read_file(output_ / "out"), read_file(output_ / "err")};
}

std::vector<std::string> reprise_command(std::vector<std::string> arguments) {
  arguments.insert(arguments.begin(), program_folder() / "reprise");
  return arguments;
}

Process::Result run_reprise(std::vector<std::string> arguments) {
  return Process(reprise_command(std::move(arguments))).wait();
}

Process::Result run_reference(const std::string& script, std::vector<std::string> arguments) {
  const char* python = std::getenv("REPRISE_TEST_PYTHON");
  if (!python) throw Error("REPRISE_TEST_PYTHON is not set");
  arguments.insert(arguments.begin(), {python, program_folder() / "../tests/reference" / script});
  return Process(arguments).wait();
}

}  // namespace reprise::testing
