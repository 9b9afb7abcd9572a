#include "progress.h"

#include <fmt/format.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <cmath>

#include "base/text.h"
#include "run/report.h"

namespace reprise::cli {
namespace {

constexpr const char* erase_line = "\r\x1b[K";

size_t terminal_columns() {
  winsize size{};
  ::ioctl(STDERR_FILENO, TIOCGWINSZ, &size);
  return size.ws_col > 0 ? size.ws_col : 80;
}

void rewrite_line(const std::string& text) {
  std::fprintf(stderr, "%s%s", erase_line,
               printable(text).substr(0, terminal_columns() - 1).c_str());
}

}  // namespace

Progress::Progress(const run::History& history)
    : history_(history), on_terminal_(::isatty(STDERR_FILENO) != 0) {}

void Progress::say(const std::string& line) {
  // Unlike fmt::print, this does not throw once the terminal is gone.
  std::fprintf(stderr, "%s%s\n", on_terminal_ ? erase_line : "", printable(line).c_str());
}

void Progress::tell(const run::Event& event) {
  if (const auto* start = std::get_if<run::StartEvent>(&event)) {
    say(fmt::format("{}: {} parameters, {}, {}", start->model, format_count(start->parameters),
                    start->precision, start->device));
    say("data: " + start->data);
    if (start->step > 0) say(fmt::format("resuming after step {}", start->step));
  } else if (const auto* graph = std::get_if<run::GraphEvent>(&event)) {
    say(fmt::format("step {}: {}{}{}", graph->step, describe_graph_state(*graph, history_.shapes),
                    graph->advice.empty() ? "" : ". ", graph->advice));
  } else if (const auto* eval = std::get_if<run::EvalEvent>(&event)) {
    say(fmt::format("step {}: validation {}", eval->step, run::describe(eval->metrics)));
    sample_ = eval->sample;
  } else if (const auto* recording = std::get_if<run::RecordingEvent>(&event)) {
    say(fmt::format("steps {} to {}: recorded in {}", recording->first_step, recording->last_step,
                    recording->file));
    if (recording->dropped > 0) say(format_count(recording->dropped) + " records were dropped");
  } else if (const auto* notice = std::get_if<run::NoticeEvent>(&event)) {
    say(fmt::format("step {}: {}", notice->step, notice->message));
  } else if (std::holds_alternative<run::EndEvent>(event) && !history_.steps.empty()) {
    for (const std::string& line : split(sample_, "\n")) say("  | " + line);
    say(figures());
  }
}

std::string Progress::figures() const {
  return fmt::format(
      "{}/{}  loss {:.4f}  {}  {} {}/s", history_.step(), history_.start->steps,
      history_.steps.back().loss, format_nanoseconds(std::llround(history_.recent_ms() * 1e6)),
      format_count(static_cast<int64_t>(history_.items_per_second())), history_.start->unit);
}

void Progress::redraw(const std::string& preparation) {
  if (on_terminal_ && (!history_.start || !preparation.empty())) {
    return rewrite_line(preparation);
  }
  using namespace std::chrono_literals;
  const auto now = std::chrono::steady_clock::now();
  if (history_.steps.empty() || history_.end || now - drawn_at_ < (on_terminal_ ? 100ms : 10s))
    return;
  drawn_at_ = now;
  const std::string text =
      fmt::format("{}  {} left", figures(), format_clock(history_.seconds_left()));
  if (!on_terminal_) return say(text);
  constexpr int64_t width = 12;
  const std::string done(
      std::clamp<int64_t>(width * history_.step() / history_.start->steps, 0, width), '#');
  rewrite_line(fmt::format("[{:-<{}}] {}", done, width, text));
}

ProgressLine::operator run::OnProgress() {
  return [this](std::string_view what, double share) { show(run::describe_progress(what, share)); };
}

void ProgressLine::show(const std::string& text) {
  if (std::exchange(shown_, text) != text && ::isatty(STDERR_FILENO) != 0) rewrite_line(text);
}

}  // namespace reprise::cli
