#include "support/support.h"

#include <fcntl.h>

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

Process::Process(const std::vector<std::string>& command, std::vector<std::string> environment)
    : child_(command, {.output = FileHandle(output_ / "out", O_WRONLY | O_CREAT).get(),
                       .errors = FileHandle(output_ / "err", O_WRONLY | O_CREAT).get(),
                       .environment = std::move(environment)}) {}

Process::Result Process::wait() {
  return {child_.wait(), read_file(output_ / "out"), read_file(output_ / "err")};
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
