#include <QFileDialog>
#include <QMenu>
#include <QPushButton>
#include <QToolTip>

#include "support/support.h"
#include "timeline/canvas.h"
#include "timeline/trace_page.h"
#include "timeline/trace_pair_view.h"
#include "trace/builder.h"
#include "trace/writer.h"
#include "widgets.h"

namespace reprise::testing {
namespace {

/// Three steps of `count` kernels, which take turns between two modules.
trace::Trace steps_of_kernels(int count, trace::Nanos pitch) {
  trace::TraceBuilder builder;
  const auto host = builder.thread(1, 1);
  const auto gpu = builder.stream(0, 7);
  for (int index = 0; index < 3 * count; ++index) {
    const trace::Nanos start = 1'000'000 + index * pitch;
    const uint64_t id = index + 1;
    if (index % count == 0) {
      builder.add(host, {trace::Kind::annotation, "ProfilerStep#" + std::to_string(index / count),
                         start, start + count * pitch});
    }
    builder.add(host, {trace::Kind::runtime, "cudaLaunchKernel", start, start + 100, "", {}, id});
    builder.add(
        gpu, {trace::Kind::kernel, index % 2 == 0 ? "gemm" : "<img src=x>", start + 200,
              start + 900, index % 2 == 0 ? "net.linear" : "net.odd", trace::Phase::forward, id});
  }
  return builder.finish();
}

class Timeline : public ::testing::Test {
 protected:
  void SetUp() override {
    write_trace(steps_of_kernels(10, 1000), folder / "t.json");
    page.resize(1100, 700);
    page.show();
    page.open(folder / "t.json");
    user.wait_until("the tables fill", [&] { return user.detail("GPU events") == "30"; });
  }

  QWidget* lanes() { return page.canvas().viewport(); }
  void drag(QPoint from, QPoint to, Qt::KeyboardModifiers keys = {}) {
    QTest::mousePress(lanes(), Qt::LeftButton, keys, from);
    QMouseEvent move(QEvent::MouseMove, to, lanes()->mapToGlobal(to), Qt::NoButton, Qt::LeftButton,
                     keys);
    QApplication::sendEvent(lanes(), &move);
    QTest::mouseRelease(lanes(), Qt::LeftButton, keys, to);
  }

  TempFolder folder;
  ui::TracePage page;
  User user{page};
};

TEST_F(Timeline, AClickSelectsAKernelInEveryTable) {
  QTest::mouseClick(lanes(), Qt::LeftButton, {}, page.canvas().widest_work("gemm").center());
  EXPECT_EQ(user.detail("Module"), "net.linear");
  EXPECT_EQ(user.detail("Launched by"), "cudaLaunchKernel");
  EXPECT_EQ(user.find<QTreeWidget>("modules").currentItem()->text(0), "linear");
  EXPECT_EQ(user.find<QTreeWidget>("kernels").currentItem()->text(0), "gemm");
}

TEST_F(Timeline, ArrowsMoveTheSelectionAndStopAtTheEdges) {
  const auto press = [&](Qt::Key key, int times) {
    for (int time = 0; time < times; ++time) QTest::keyClick(&page.canvas(), key);
    return user.detail("Name");
  };
  const QString first = press(Qt::Key_Return, 1);
  EXPECT_EQ(user.detail("Launched by"), "cudaLaunchKernel");
  EXPECT_NE(press(Qt::Key_Right, 1), first);
  EXPECT_EQ(press(Qt::Key_Left, 40), "gemm");
  EXPECT_EQ(user.detail("Start"), "200 ns");
  EXPECT_EQ(press(Qt::Key_Up, 1), "cudaLaunchKernel");
  EXPECT_EQ(press(Qt::Key_Up, 5), "ProfilerStep#0");
  EXPECT_EQ(press(Qt::Key_Right, 5), "ProfilerStep#2");
  press(Qt::Key_Down, 5);
  EXPECT_EQ(user.detail("Phase"), "forward");
}

TEST_F(Timeline, AModuleChosenInTheTreeDimsTheOthers) {
  const auto color_of = [&](const char* name) {
    return lanes()->grab().toImage().pixel(page.canvas().widest_work(name).topLeft() +
                                           QPoint(1, 1));
  };
  const std::pair before(color_of("gemm"), color_of("odd"));
  auto& tree = user.find<QTreeWidget>("modules");
  tree.setCurrentItem(tree.findItems("linear", Qt::MatchRecursive).value(0));
  EXPECT_EQ(color_of("gemm"), before.first);
  EXPECT_NE(color_of("odd"), before.second);
}

TEST_F(Timeline, ZoomsPansFitsAndGoesBack) {
  const trace::TimeRange first = page.view().visible();
  EXPECT_NEAR(first.length(), 10'000, 500);
  QTest::keyClick(&page.canvas(), Qt::Key_W);
  EXPECT_LT(page.view().visible().length(), first.length());
  const trace::TimeRange zoomed = page.view().visible();
  drag({600, 100}, {400, 100});
  EXPECT_GT(page.view().visible().begin, zoomed.begin);
  const trace::TimeRange panned = page.view().visible();
  QTest::keyClick(&page.canvas(), Qt::Key_F);
  EXPECT_GE(page.view().visible().length(), 30'000);
  QTest::keyClick(&page.canvas(), Qt::Key_Backspace);
  EXPECT_EQ(page.view().visible(), panned);
}

TEST_F(Timeline, TheTablesCountAMarkedRange) {
  const QRect kernel = page.canvas().widest_work("gemm");
  drag(kernel.topLeft() - QPoint(5, 0), kernel.topRight() + QPoint(5, 0), Qt::ShiftModifier);
  user.wait_until("one kernel is counted", [&] { return user.detail("GPU events") == "1"; });
  EXPECT_EQ(user.find<QTreeWidget>("kernels").topLevelItemCount(), 1);
}

TEST_F(Timeline, HoverShowsANameAsText) {
  const QPoint point = page.canvas().widest_work("odd").center();
  QHelpEvent hover(QEvent::ToolTip, point, lanes()->mapToGlobal(point));
  QApplication::sendEvent(lanes(), &hover);
  EXPECT_TRUE(QToolTip::text().contains("&lt;img") && QToolTip::text().contains("net.odd"));
}

TEST_F(Timeline, SearchStepsThroughItsMatches) {
  user.type("search", "ODD");
  user.wait_until("a match is selected", [&] { return user.detail("Module") == "net.odd"; });
  const trace::SliceId first = page.view().slice();
  QTest::keyClick(&user.find<QLineEdit>("search"), Qt::Key_Return);
  EXPECT_EQ(page.view().slice(), first + 2);
}

TEST_F(Timeline, TheFilterKeepsMatchesAndTheirParents) {
  user.type("filter", "LINEAR");
  const auto hidden = [&](const char* table, const char* name) {
    return user.find<QTreeWidget>(table).findItems(name, Qt::MatchRecursive).at(0)->isHidden();
  };
  EXPECT_FALSE(hidden("modules", "net"));
  EXPECT_FALSE(hidden("modules", "linear"));
  EXPECT_TRUE(hidden("modules", "odd"));
  EXPECT_TRUE(hidden("kernels", "gemm"));
}

TEST_F(Timeline, AFindingLeadsIntoTheTimeline) {
  EXPECT_TRUE(user.text("verdict").startsWith("Launch-bound: the GPU idles 30 %"));
  auto& findings = user.find<QTreeWidget>("findings");
  findings.setCurrentItem(findings.topLevelItem(0));
  EXPECT_EQ(user.detail("Name"), "cudaLaunchKernel");
  EXPECT_TRUE(page.view().visible().contains(page.view().trace().start(page.view().slice())));
  EXPECT_TRUE(user.text("fix").contains("CUDA graph"));
}

TEST_F(Timeline, AStepsRowMarksIt) {
  auto& steps = user.find<QTreeWidget>("steps");
  steps.setCurrentItem(steps.topLevelItem(2));
  user.wait_until("one step is counted", [&] { return user.detail("GPU events") == "10"; });
  EXPECT_EQ(page.view().marked(), (trace::TimeRange{1'020'000, 1'030'000}));
}

TEST_F(Timeline, DiffsAgainstTheTraceBefore) {
  user.find<QTabWidget>("answers").setCurrentIndex(4);
  user.click("useAsBaseline");
  user.wait_for_text("diffStatus", "10.0 µs, against 10.0 µs");
  write_trace(steps_of_kernels(20, 1000), folder / "longer.json");
  page.open(folder / "longer.json");
  user.wait_for_text("diffStatus", "20.0 µs, against 10.0 µs");
  EXPECT_EQ(user.find<QTreeWidget>("kernelChanges").topLevelItem(0)->text(3), "+3.50 µs");
}

TEST_F(Timeline, ExportsWhatIsVisible) {
  for (const auto& [action, name] : {std::pair{0, "view.png"}, {1, "view.json.gz"}}) {
    user.find<QPushButton>("export").menu()->actions().at(action)->trigger();
    QFileDialog* dialog = page.findChildren<QFileDialog*>().back();
    dialog->findChild<QLineEdit*>()->setText((folder / "view").c_str());
    static_cast<QDialog*>(dialog)->accept();
    user.wait_until(name, [&, file = folder / name] { return exists(file); });
  }
  EXPECT_EQ(QImage((folder / "view.png").c_str()).size(), lanes()->size());
  const trace::Trace part = trace::read_trace(folder / "view.json.gz");
  EXPECT_THAT(part.gpu_work().size(), ::testing::AnyOf(10, 11));
  EXPECT_TRUE(part.module_path(part.gpu_work().front()).starts_with("net."));
}

TEST_F(Timeline, SaysWhyAFileDoesNotOpen) {
  page.open(folder.write("notes.json", "hello"));
  user.wait_for_text("emptyHint", "notes.json: not a trace");
  EXPECT_FALSE(page.view().loaded());
}

TEST_F(Timeline, APairSharesOneScale) {
  write_trace(steps_of_kernels(10, 7000), folder / "slow.json");
  ui::TracePairView pair;
  const auto file = [&](const char* name) {
    return [path = folder / name](const std::stop_token&) { return path; };
  };
  pair.open({{"slow", file("slow.json")}, {"fast", file("t.json")}});
  user.wait_until("both load", [&] { return pair.view(1).loaded() != nullptr; });
  EXPECT_GE(pair.view(0).visible().length(), 70'000);
  EXPECT_EQ(pair.view(1).visible().length(), pair.view(0).visible().length());
}

TEST(Tracks, TheNumberOfPiecesFollowsThePixels) {
  const ui::LoadedTrace loaded(steps_of_kernels(20'000, 1000));
  const trace::TimeRange whole = loaded.trace.range();
  for (const ui::TrackGroup& group : loaded.groups) {
    for (const ui::Track& track : group.tracks) {
      const std::vector<ui::Piece> pieces =
          pieces_of(loaded.trace, track, whole, whole.length() / 500);
      EXPECT_LE(pieces.size(), 1000);
      size_t count = 0;
      for (const ui::Piece& piece : pieces) count += piece.count;
      EXPECT_EQ(count, track.bands.size() + track.row.slices().size());
    }
  }
}

}  // namespace
}  // namespace reprise::testing
