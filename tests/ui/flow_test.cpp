#include <QListView>
#include <QTabWidget>

#include "run/run_folder.h"
#include "support/support.h"
#include "widgets.h"
#include "window/main_window.h"

namespace reprise::testing {
namespace {

void play_first_minutes(const std::string& device) {
  const TempFolder home;
  const char* kept = std::getenv("REPRISE_SCREENSHOTS");
  const std::filesystem::path folder = kept ? kept : home.path();
  std::vector<std::string> command = {
      "/usr/bin/env", "-C", folder, "REPRISE_FLOW=" + device,
      "LD_PRELOAD=" + (program_folder() / "../lib/libflow_driver.so").string()};
  if (device == "cpu") command.emplace_back("CUDA_VISIBLE_DEVICES=");
  command.push_back(program_folder() / "reprise-ui");
  const Process::Result result = Process(command).wait();
  std::fputs(result.out.c_str(), stdout);
  ASSERT_EQ(result.status, 0) << result.err;
  EXPECT_TRUE(exists(run::list_runs(folder / "runs").at(0) / run::last_checkpoint_name));
}

TEST(DesktopApp, PreviewsADatasetTrainsADetectorAndEvaluatesIt) {
  const TempFolder folder;
  ui::MainWindow window(run::installed_engine(), folder.path());
  const User user(window);
  window.show();
  for (const auto& [key, text] : std::map<QString, QString>{{"model", "yolo9-t"},
                                                            {"data", "builtin:shapes"},
                                                            {"image_size", "64"},
                                                            {"batch", "2"},
                                                            {"steps", "2"}}) {
    user.type("field " + key, text);
  }
  user.wait_for_text("datasetSummary", "3 classes: circle, square, triangle · train: 400 images");
  EXPECT_FALSE(user.find<QLineEdit>("field seq_len").isVisible());
  EXPECT_TRUE(user.find<QLineEdit>("field image_size").isVisible());
  EXPECT_EQ(user.find<QLineEdit>("field epochs").placeholderText(), "not used");
  user.click("start");
  user.wait_for_text("status", "Finished");
  EXPECT_EQ(user.find<QListView>("predictions").model()->rowCount(), 8);
  user.find<QTabWidget>("tabs").setCurrentIndex(4);
  user.click("Evaluate");
  user.wait_for_text("detectMessage", "48 images, the worst first");
  EXPECT_EQ(user.find<QTreeWidget>("classScores").topLevelItemCount(), 3);
}

TEST(DesktopApp, StartsFlipsRecordsAndComparesWithoutAGpu) { play_first_minutes("cpu"); }

TEST(DesktopApp, StartsFlipsRecordsAndComparesOnTheGpu) {
  if (!run_reprise({"doctor"}).out.contains("compute capability")) {
    ASSERT_FALSE(std::getenv("REPRISE_REQUIRE_GPU"));
    GTEST_SKIP() << "needs a GPU";
  }
  play_first_minutes("gpu");
}

}  // namespace
}  // namespace reprise::testing
