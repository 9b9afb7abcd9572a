#include <QApplication>
#include <QListWidget>
#include <QTabWidget>
#include <QTextBrowser>
#include <QWindow>

#include "support/support.h"
#include "widgets.h"
#include "window/main_window.h"

namespace reprise::testing {
namespace {

/// Keys go to the window in front, as a keyboard's do, and so reach what has the focus.
class ByKeyboard : public ::testing::Test {
 protected:
  void SetUp() override {
    window.resize(1280, 680);
    window.show();
    ASSERT_TRUE(QTest::qWaitForWindowActive(&window));
  }

  static void press(const char* keys) {
    const QKeyCombination key = QKeySequence(keys)[0];
    QTest::keyClick(QGuiApplication::focusWindow(), key.key(), key.keyboardModifiers());
    QApplication::processEvents();
  }

  static void write(std::string_view text) {
    for (const char letter : text) QTest::keyClick(QGuiApplication::focusWindow(), letter);
  }

  void tab_to(const QString& name) const {
    for (int tries = 0; tries < 100 && !user.find<QWidget>(name).hasFocus(); ++tries) press("Tab");
    ASSERT_TRUE(user.find<QWidget>(name).hasFocus()) << qPrintable(name);
  }

  static std::string name_of(const QWidget& widget) {
    return (widget.metaObject()->className() + (" " + widget.objectName())).toStdString();
  }

  QRect place_of(const QWidget& widget) const {
    return {widget.mapTo(&window, QPoint()), widget.size()};
  }

  /// Goes once round: each stop shows its focus, and lies below the one before or to its right.
  void expect_reading_order() const {
    tab_to("newRun");
    const QWidget* first = QApplication::focusWidget();
    const QWidget* before = first;
    for (int stops = 0; stops < 100; ++stops) {
      press("Tab");
      const QWidget* now = QApplication::focusWidget();
      if (now == first) return;
      const QList<QWidget*> rings = now->findChildren<QWidget*>("focusRing");
      EXPECT_TRUE(std::ranges::any_of(rings, &QWidget::isVisible)) << name_of(*now);
      EXPECT_TRUE(place_of(*now).top() >= place_of(*before).bottom() - 2 ||
                  place_of(*now).left() >= place_of(*before).right())
          << name_of(*now) << " follows " << name_of(*before);
      before = now;
    }
    ADD_FAILURE() << name_of(*before) << " does not let the focus go";
  }

  TempFolder folder;
  ui::MainWindow window{run::installed_engine(), folder.path()};
  User user{window};
};

TEST_F(ByKeyboard, StartsFlipsRecordsSelectsComparesChecksAndStops) {
  expect_reading_order();
  tab_to("preset llama3-tiny");
  press("Return");
  user.wait_for_steps(3);
  EXPECT_FALSE(user.find<QAbstractButton>("graphSwitch").isChecked());
  press("Space");
  user.wait_until("the run answers the flip", [&] { return user.text("status") != "Eager"; });
  EXPECT_TRUE(user.find<QAbstractButton>("graphSwitch").isChecked());
  expect_reading_order();
  tab_to("lr");
  write("0.002");
  press("Return");
  user.wait_for_steps(5);
  EXPECT_EQ(QApplication::focusWidget()->property("text"), "0.002");

  press("Ctrl+R");
  user.wait_until("the recording opens", [&] { return !user.detail("backward").isEmpty(); });
  press("Ctrl+P");
  user.wait_for_text("status", "Paused");
  press("Return");
  const QString start = user.detail("Start");
  EXPECT_NE(start, "");
  press("Down");
  press("Left");
  EXPECT_NE(user.detail("Start"), start);
  press("/");
  write("layers.1.mlp");
  user.wait_until("it is found", [&] { return user.detail("Module").contains("layers.1.mlp"); });
  expect_reading_order();

  press("Ctrl+M");
  user.wait_for_text("compareVerdict", "results");
  expect_reading_order();
  press("Ctrl+B");
  user.wait_for_text("emptyTitle", "Nothing blocks capture");
  press("Ctrl+1");
  EXPECT_EQ(user.find<QTabWidget>("tabs").currentIndex(), 0);
  press("Ctrl+.");
  user.wait_for_text("status", "Stopped");
}

TEST_F(ByKeyboard, BrowsesTheSampleRun) {
  press("Ctrl+L");
  press("End");
  press("Return");
  user.wait_for_text("status", "Recorded");
  tab_to("tabs");
  press("Right");
  user.wait_for_text("verdict", "GPU-bound");
  EXPECT_TRUE(user.find<QWidget>("tabs").hasFocus()) << "the timeline leaves the arrows alone";
  tab_to("recordings");
  press("Up");
  user.wait_for_text("verdict", "Launch-bound");
  for (int tab = 0; tab < 5; ++tab) {
    tab_to("answers");
    EXPECT_EQ(user.find<QTabWidget>("answers").currentIndex(), tab);
    press("Right");
    expect_reading_order();
  }
  press("Ctrl+N");
  press("Ctrl+L");
  press("Return");
  EXPECT_EQ(window.windowTitle(), "sample-run – Reprise");
}

TEST_F(ByKeyboard, StartsTheFormAndReadsTheManual) {
  tab_to("field model");
  write("llama4");
  press("Ctrl+Return");
  user.wait_for_text("problem", "llama4");
  press("F1");
  ASSERT_TRUE(QTest::qWaitForWindowActive(&user.find<QWidget>("manual")));
  const auto& page = user.find<QTextBrowser>("manualPage");
  press("Down");
  EXPECT_TRUE(page.toPlainText().startsWith("Graph mode"));
  press("Up");
  tab_to("manualPage");
  press("Tab");
  press("Return");
  EXPECT_GT(user.find<QListWidget>("manualPages").currentRow(), 0) << "it follows the link";
  press("Esc");
  user.wait_until("the manual closes", [&] { return !window.findChild<QWidget*>("manual"); });
}

}  // namespace
}  // namespace reprise::testing
