// Times the timeline's frames, a search and a range's statistics on the trace that is given.

#include <fmt/core.h>

#include <QApplication>
#include <QElapsedTimer>

#include <random>

#include "base/text.h"
#include "timeline/canvas.h"

namespace {

using namespace reprise;

template <typename Work>
int64_t time_of(Work work) {
  QElapsedTimer timer;
  timer.start();
  work();
  return timer.nsecsElapsed();
}

void time_frames(ui::TraceView& view) {
  ui::Canvas canvas(view);
  canvas.resize(1920, 1080);
  canvas.show();
  view.set_trace(view.loaded());
  // The first frames load the font, and share the machine with the background's answers.
  while (view.answers().diagnosis.verdict.empty()) QApplication::processEvents();
  const trace::TimeRange whole = view.trace().range();
  std::mt19937_64 random(1);  // NOLINT(bugprone-random-generator-seed)
  for (trace::Nanos length = whole.length(); length > 100; length /= 4) {
    std::vector<int64_t> frames(40);
    for (int64_t& frame : frames) {
      const auto offset = static_cast<trace::Nanos>(random() % (whole.length() - length + 1));
      view.show({whole.begin + offset, whole.begin + offset + length});
      frame = time_of([&] { canvas.viewport()->repaint(); });
    }
    std::ranges::sort(frames);
    fmt::print("{:>9} in view: median frame {}, worst {}\n", format_nanoseconds(length),
               format_nanoseconds(frames[frames.size() / 2]), format_nanoseconds(frames.back()));
  }
}

}  // namespace

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape)
  if (argc != 2) return fmt::print("usage: timeline_bench TRACE\n"), 2;
  qputenv("QT_QPA_PLATFORM", "offscreen");
  const QApplication application(argc, argv);
  std::shared_ptr<ui::LoadedTrace> loaded;
  const auto report = [](const char* what, int64_t time) {
    fmt::print("{}: {}\n", what, format_nanoseconds(time));
  };
  report("open",
         time_of([&] { loaded = std::make_shared<ui::LoadedTrace>(trace::read_trace(argv[1])); }));
  const trace::Trace& trace = loaded->trace;
  fmt::print("{} slices\n", format_count(std::ssize(trace)));
  report("verdict, findings and tables", time_of([&] { answers_about(trace); }));
  report("search", time_of([&] { trace.search("gemm"); }));
  const trace::TimeRange part{trace.range().begin,
                              trace.range().begin + trace.range().length() / 10};
  report("statistics of a tenth", time_of([&] { summarize(trace, part); }));
  ui::TraceView view;
  view.set_trace(loaded);
  time_frames(view);
}
