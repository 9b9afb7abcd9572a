// Preloaded into the real reprise-ui, where it plays a user's first minutes: start, flip, record,
// select a kernel, compare, close. REPRISE_FLOW is "gpu" or "cpu". With REPRISE_SCREENSHOTS it
// saves pictures there. For benchmarks, "start" only runs the config that the window has opened.

#include <QApplication>
#include <QMainWindow>
#include <QScrollArea>
#include <QTabWidget>
#include <QTimer>

#include "widgets.h"

namespace reprise::testing {
namespace {

class Flow : private User {
 public:
  explicit Flow(QWidget& window) : User(window), window_(window) {}

  void play() { qgetenv("REPRISE_FLOW") == "start" ? run_the_form() : play_first_minutes(); }

 private:
  void run_the_form() {
    click("start");
    wait_for_text("status", "Finished");
    window_.close();
  }

  void play_first_minutes() {
    window_.resize(1280, 800);
    click(on_gpu_ ? "preset llama3-stories" : "preset llama3-tiny");
    wait_for_text("status", "Eager");
    wait_for_steps(on_gpu_ ? 300 : 5);
    record();
    const QString eager_time = text("Step time");
    flip(on_gpu_ ? "Replaying, 1 shape" : "Eager: no CUDA device", 500);
    std::printf("step time: %s before the flip, %s after\n", qPrintable(eager_time),
                qPrintable(text("Step time")));
    record();
    click("pause");
    wait_for_text("status", "Paused");
    select_kernel();
    save_picture("timeline");
    click("pause");
    flip("Eager", 200);
    flip(on_gpu_ ? "Replaying" : "no CUDA device", 700);
    save_picture("training");
    click("compare");
    wait_for_text("compareVerdict", on_gpu_ ? "faster" : "Nothing was replayed");
    click("pause");
    QTest::qWait(300);
    save_picture("compare");
    click("check");
    wait_for_text("emptyTitle", "Nothing blocks capture");
    window_.close();
    click("stopAndQuit");
  }

  void flip(const QString& status, int steps_on_gpu) {
    find<QTabWidget>("tabs").setCurrentIndex(0);
    click("graphSwitch");
    wait_for_text("status", status);
    wait_for_steps(on_gpu_ ? steps_on_gpu : 5);
  }

  void record() {
    click("record");
    wait_until("the recording opens", [&] {
      return find<QWidget>("canvas").isVisible() && !detail("backward").isEmpty();
    });
  }

  /// Clicks down the middle of the timeline until it hits one.
  void select_kernel() {
    QWidget* lanes = find<QAbstractScrollArea>("canvas").viewport();
    const auto& details = find<QTreeWidget>("details");
    for (int x = lanes->width() * 55 / 100; x < lanes->width(); x += 7) {
      for (int y = lanes->height() - 1; y > 30; y -= 9) {
        QTest::mouseClick(lanes, Qt::LeftButton, {}, {x, y});
        const bool is_work = details.headerItem()->text(1) == (on_gpu_ ? "kernel" : "operator");
        if (!is_work || !detail("Module").startsWith("model.layers.")) continue;
        if (on_gpu_ && detail("Launched by") != "cudaGraphLaunch")
          throw std::runtime_error("not replayed");
        std::printf("selected %s in %s\n", qPrintable(detail("Name").left(60)),
                    qPrintable(detail("Module")));
        wait_until("the tables count the whole trace",
                   [&] { return find<QTreeWidget>("kernels").currentItem() != nullptr; });
        QTest::qWait(200);
        return;
      }
    }
    throw std::runtime_error("no kernel with a module was hit");
  }

  void save_picture(const QString& name) const {
    const QString folder = qEnvironmentVariable("REPRISE_SCREENSHOTS");
    if (!folder.isEmpty()) window_.grab().save(folder + "/" + name + ".png");
  }

  QWidget& window_;
  bool on_gpu_ = qgetenv("REPRISE_FLOW") == "gpu";
};

void play_when_shown() {
  QTimer::singleShot(0, qApp, [] {
    try {
      const QWidgetList windows = QApplication::topLevelWidgets();
      Flow(**std::ranges::find_if(windows, [](QWidget* any) {
        return any->inherits("QMainWindow");
      })).play();
    } catch (const std::exception& error) {
      std::fprintf(stderr, "%s\n", error.what());
      QApplication::exit(1);
    }
  });
}

}  // namespace
}  // namespace reprise::testing

using reprise::testing::play_when_shown;
Q_COREAPP_STARTUP_FUNCTION(play_when_shown)
