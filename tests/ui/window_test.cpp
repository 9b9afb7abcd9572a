#include <QApplication>
#include <QListWidget>
#include <QMessageBox>
#include <QSettings>

#include "run/run_folder.h"
#include "support/fake_engine.h"
#include "support/ssh_server.h"
#include "widgets.h"
#include "window/curves.h"
#include "window/main_window.h"
#include "window/run_list.h"
#include "window/run_plot.h"

namespace reprise::testing {
namespace {

class Window : public ::testing::Test {
 protected:
  void SetUp() override { window.show(); }

  void start(const std::map<QString, QString>& fields = {}) {
    user.click("newRun");
    user.type("field model", "fake");
    for (const auto& [key, text] : fields) user.type("field " + key, text);
    user.click("start");
  }

  std::string events() const { return read_file(folder / "fake-1" / run::events_name); }

  TempFolder folder;
  ui::MainWindow window{fake_engine(), folder.path()};
  User user{window};
};

TEST_F(Window, SendsEachControlToTheRun) {
  start({{"cuda_graph", "off"}});
  user.wait_for_text("status", "Eager");
  user.click("graphSwitch");
  user.wait_for_text("status", "Replaying");
  user.click("pause");
  user.wait_for_text("status", "Paused");
  user.type("lr", "2.5e-2");
  QTest::keyClick(&user.find<QLineEdit>("lr"), Qt::Key_Return);
  user.click("pause");
  user.wait_for_steps(1000);
  user.click("stop");
  user.wait_for_text("status", "Stopped");
  EXPECT_THAT(events(), ::testing::HasSubstr(R"("lr":0.025)"));
}

TEST_F(Window, TrainsOnAServerAndAttachesAgain) {
  if (!exists(program_folder() / "../lib/libreprise_engine.so")) GTEST_SKIP() << "no engine";
  REQUIRE_SSHD();
  const SshServer server;
  const std::string out = folder / "on server";
  user.type("host", SshServer::host);
  user.type("hostProgram", (program_folder() / "reprise").c_str());
  start({{"model", "llama3-debug"},
         {"data", "builtin:stories"},
         {"device", "cpu"},
         {"steps", "100000"},
         {"batch", "1"},
         {"seq_len", "8"},
         {"out", out.c_str()}});
  user.wait_for_text("status", "Eager");
  user.click("record");
  user.wait_for_text("verdict", "Nothing ran on a GPU");
  ASSERT_TRUE(window.close()) << "the run goes on without the window";

  ui::MainWindow second(fake_engine(), folder.path());
  const User again(second);
  second.show();
  second.open(SshServer::host + (":" + out));
  again.wait_for_text("status", "Eager");
  again.click("stop");
  again.wait_for_text("status", "Stopped");
  again.click("download");
  again.wait_until("the copy opens", [&] { return second.windowTitle().contains("copy-1"); });
  EXPECT_EQ(read_file(folder / "on server-copy-1" / run::last_checkpoint_name),
            read_file(std::filesystem::path(out) / run::last_checkpoint_name));
}

TEST_F(Window, OffersATraceAgain) {
  window.open(folder.write("a&b.json", R"([{"ph":"X","name":"n","ts":1,"dur":1}])"));
  user.wait_for_text("verdict", "Nothing ran on a GPU");
  user.click("openTrace");
  user.wait_for_text("snippet", "torch.profiler");
  auto& recent = user.find<QListWidget>("recentTraces");
  QTest::mouseClick(recent.viewport(), Qt::LeftButton, {},
                    recent.visualItemRect(recent.item(0)).center());
  user.wait_for_text("verdict", "Nothing ran on a GPU");
  EXPECT_EQ(window.windowTitle(), "a&b.json – Reprise");
}

TEST_F(Window, ShowsBadInputInTheFormAndKeepsWhatWasTyped) {
  start({{"batch", "many"}});
  user.wait_for_text("problem", "batch: 'many' is not a number");
  start({{"batch", "3"}, {"data", "missing"}});
  user.wait_for_text("problem", "missing: no such file");
  EXPECT_EQ(user.find<QLineEdit>("field batch").text(), "3");
  EXPECT_TRUE(is_empty(folder.path()));
}

TEST_F(Window, ExplainsAFallbackAsPlainTextAndRetries) {
  start({{"data", "uncapturable"}});
  user.wait_for_text("explanation", "host read in <b>head</b>. Mask it.");
  for (const char* name : {"explanation", "status", "description"})
    EXPECT_EQ(user.find<QLabel>(name).textFormat(), Qt::PlainText);
  user.click("explanationButton");
  user.wait_for_text("status", "Replaying");
}

TEST_F(Window, OutlivesALostGpuAndOffersARestart) {
  start({{"data", "fatal"}});
  user.wait_for_text("explanation", "the GPU stopped working");
  EXPECT_EQ(user.find<QAbstractButton>("explanationButton").text(), "Restart Reprise");
}

TEST_F(Window, AsksBeforeClosingAndThenStopsCleanly) {
  start();
  user.wait_for_steps(5);
  EXPECT_FALSE(window.close());
  window.findChild<QMessageBox*>()->reject();
  user.wait_for_steps(100);
  QApplication::sendPostedEvents(nullptr, QEvent::DeferredDelete);
  EXPECT_FALSE(window.close());
  user.click("stopAndQuit");
  user.wait_until("the window closes", [&] { return !window.isVisible(); });
  EXPECT_THAT(events(), ::testing::HasSubstr(R"("outcome":"stopped")"));
}

TEST_F(Window, ListsReopensResumesClonesAndOverlaysRuns) {
  start({{"lr", "0.125"}, {"cuda_graph", "off"}});
  user.wait_for_steps(5);
  user.click("graphSwitch");
  user.click("stop");
  user.click("resume");
  user.wait_for_text("status", "Replaying");
  user.click("stop");
  user.click("clone");
  user.wait_until("the form shows", [&] { return user.find<QLineEdit>("field lr").isVisible(); });
  EXPECT_EQ(user.find<QLineEdit>("field lr").text(), "0.125");
  user.type("field steps", "20");
  user.click("start");
  user.wait_for_text("status", "Finished");

  auto& runs = user.find<QListWidget>("runs");
  QListWidgetItem* first = runs.findItems("fake-1", Qt::MatchExactly).value(0);
  ASSERT_TRUE(first);
  QTest::qWait(20);
  const QImage alone = user.find<ui::RunPlot>("plot").grab().toImage();
  first->setCheckState(Qt::Checked);
  user.wait_until("the overlay shows",
                  [&] { return user.find<ui::RunPlot>("plot").grab().toImage() != alone; });
  runs.setCurrentItem(first);
  user.wait_for_text("status", "Stopped");
}

TEST_F(Window, OpensTheSampleRunAndARecordingFromItsMark) {
  user.click("openSample");
  user.wait_for_text("explanation", "recorded on an NVIDIA");
  QTest::qWait(20);
  auto& plot = user.find<ui::RunPlot>("plot");
  QTest::mouseClick(plot.findChild<QWidget*>(), Qt::LeftButton, {}, plot.mark_position(1));
  user.wait_until("a replayed recording shows",
                  [&] { return user.detail("Launches").endsWith("3 of graphs"); });
}

TEST_F(Window, KeepsItsColoursAndItsLayout) {
  const auto choose = [](QWidget& any, const QString& text) {
    const QList<QAction*> actions = any.findChildren<QAction*>();
    (*std::ranges::find(actions, text, &QAction::text))->trigger();
  };
  const QPalette usual = QApplication::palette();
  choose(window, "&Dark");
  user.click("section Optimizer");
  window.resize(window.width(), 555);
  window.close();
  QApplication::setPalette(usual);

  ui::MainWindow second(fake_engine(), folder.path());
  second.show();
  User(second).wait_until("it is dark",
                          [&] { return second.palette().base().color().lightness() < 64; });
  EXPECT_EQ(second.height(), 555);
  EXPECT_TRUE(User(second).find<QLineEdit>("field clip").isVisible());
  choose(second, "The desktop's &colours");
  EXPECT_EQ(QApplication::palette().base(), usual.base());
  QSettings().clear();
}

TEST(Curves, KeepEveryChangeOfModeAndFewPoints) {
  std::vector<run::StepEvent> steps(100'000);
  for (int64_t step = 1; step <= std::ssize(steps); ++step) {
    steps[step - 1] = {step, 2, 1, step > 33'333 ? run::StepMode::replay : run::StepMode::eager};
  }
  const std::vector<ui::CurvePoint> points = ui::curve_of(steps, 0, 1e6, 500);
  EXPECT_LE(points.size(), 502);
  EXPECT_EQ(std::ranges::find(points, run::StepMode::replay, &ui::CurvePoint::mode)->first_step,
            33'334);
  EXPECT_EQ(points.back().last_step, 100'000);
}

}  // namespace
}  // namespace reprise::testing
