#include <QFileDialog>

#include "run/run_folder.h"
#include "support/exported_cases.h"
#include "support/support.h"
#include "widgets.h"
#include "window/main_window.h"

namespace reprise::testing {
namespace {

TEST(DesktopApp, ShowsWhatFeedsAnExportedModelAndTrainsIt) {
  REQUIRE_REFERENCE_PYTHON();
  const TempFolder folder;
  ui::MainWindow window(run::installed_engine(), folder.path());
  const User user(window);
  window.show();
  window.open(exported_case("classifier.pt2"));
  user.wait_for_text("modelFacts", "fixes the batch size at 8");
  EXPECT_EQ(user.text("source x"), "nothing yet");
  user.type("field data", QString::fromStdString(exported_case("colors")));
  user.wait_for_text("modelProblem", "has nothing for the input 'x'");
  user.type("field data", QString::fromStdString(exported_case("table.safetensors")));
  user.wait_for_text("modelTitle", "15 parameters to train on 200 samples");
  EXPECT_EQ(user.text("source target"), "the tensor labels");
  EXPECT_EQ(user.find<QLineEdit>("field batch").placeholderText(), "8, fixed by the file");
  EXPECT_FALSE(user.find<QLineEdit>("field seq_len").isVisible());
  user.type("field steps", "5");
  user.click("start");
  user.wait_for_text("status", "Finished");
  EXPECT_TRUE(run::holds_run(folder / "classifier-1"));

  user.click("exportWeights");
  user.type("fileNameEdit", "trained");
  static_cast<QDialog*>(window.findChild<QFileDialog*>())->accept();
  user.wait_for_text("exportMessage", "load_file(path)");
  EXPECT_THAT(read_file(folder / "classifier-1/trained.safetensors"),
              ::testing::HasSubstr("layer.weight"));
}

}  // namespace
}  // namespace reprise::testing
