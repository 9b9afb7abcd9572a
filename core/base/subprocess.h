#pragma once

#include <optional>
#include <string>
#include <vector>

namespace reprise {

/// Another program, started without a shell and out of reach of the terminal's Ctrl-C.
class Subprocess {
 public:
  struct Setup {
    /// Descriptors for its standard input, output and error. Without one, the first two are empty
    /// and the third is this program's.
    std::optional<int> input, output, errors;
    std::vector<std::string> environment;  ///< NAME=VALUE, over this program's own.
  };

  /// Throws Error if the program cannot be started.
  Subprocess(const std::vector<std::string>& command, const Setup& setup);
  Subprocess(const Subprocess&) = delete;
  Subprocess& operator=(const Subprocess&) = delete;
  /// Kills it if it still runs.
  ~Subprocess();

  void signal(int number) const;
  /// Its exit status, or 128 plus the signal that ended it. Nothing while it runs.
  std::optional<int> status();
  int wait();

 private:
  void collect(int flags);

  int id_ = 0;
  std::optional<int> status_;
};

}  // namespace reprise
