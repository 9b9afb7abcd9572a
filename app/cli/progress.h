#pragma once

#include <chrono>
#include <string>

#include "run/history.h"

namespace reprise::cli {

/// Tells a run's events on standard error, with a bar below them on a terminal.
class Progress {
 public:
  explicit Progress(const run::History& history);

  void tell(const run::Event& event);
  /// `preparation` shows until the run has started.
  void redraw(const std::string& preparation);
  void say(const std::string& line);

 private:
  std::string figures() const;

  const run::History& history_;
  bool on_terminal_;
  std::string sample_;
  std::chrono::steady_clock::time_point drawn_at_ = std::chrono::steady_clock::now();
};

/// How far one piece of work is, in a line on a terminal that is erased at the end.
class ProgressLine {
 public:
  ProgressLine() = default;
  ProgressLine(const ProgressLine&) = delete;
  ProgressLine& operator=(const ProgressLine&) = delete;
  ~ProgressLine() { show({}); }

  operator run::OnProgress();

 private:
  void show(const std::string& text);

  std::string shown_;
};

}  // namespace reprise::cli
