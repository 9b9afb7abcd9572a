#include <QApplication>

#include "support/support.h"
#include "window/resources.h"

int main(int argc, char** argv) {
  const reprise::testing::TempFolder settings;
  qputenv("QT_QPA_PLATFORM", "offscreen");
  qputenv("XDG_CONFIG_HOME", settings.path().c_str());
  qputenv("XDG_RUNTIME_DIR", settings.path().c_str());
  ::testing::InitGoogleTest(&argc, argv);
  const QApplication application(argc, argv);
  reprise::ui::set_up_application();
  return RUN_ALL_TESTS();
}
