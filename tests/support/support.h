#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "base/files.h"
#include "base/subprocess.h"

namespace reprise::testing {

class TempFolder : public TemporaryFolder {
 public:
  std::filesystem::path operator/(std::string_view name) const { return path() / name; }
  std::filesystem::path write(std::string_view name, std::string_view content) const;
};

std::string read_file(const std::filesystem::path& path);

/// The folder that REPRISE_TEST_DATA names, or an empty path.
std::filesystem::path test_data();

#define REQUIRE_TEST_DATA() \
  if (::reprise::testing::test_data().empty()) GTEST_SKIP() << "REPRISE_TEST_DATA is not set"

/// Matches a callable that throws `Exception` with `text` in its message.
template <typename Exception>
auto throws(const std::string& text) {
  return ::testing::ThrowsMessage<Exception>(::testing::HasSubstr(text));
}

/// A program that runs beside the test, with its output kept in files.
class Process {
 public:
  struct Result {
    int status = 0;  ///< 128 plus the signal, if one ended it.
    std::string out;
    std::string err;
  };

  explicit Process(const std::vector<std::string>& command,
                   std::vector<std::string> environment = {});
  void signal(int number) const { child_.signal(number); }
  Result wait();

 private:
  TempFolder output_;
  Subprocess child_;
};

/// The command line that runs the built `reprise` with `arguments`.
std::vector<std::string> reprise_command(std::vector<std::string> arguments);
Process::Result run_reprise(std::vector<std::string> arguments);

/// Runs a script of tests/reference with the Python that REPRISE_TEST_PYTHON names.
Process::Result run_reference(const std::string& script, std::vector<std::string> arguments);

#define REQUIRE_REFERENCE_PYTHON() \
  if (!std::getenv("REPRISE_TEST_PYTHON")) GTEST_SKIP() << "REPRISE_TEST_PYTHON is not set"

}  // namespace reprise::testing
