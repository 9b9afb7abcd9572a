#include <QApplication>
#include <QCommandLineParser>
#include <QDir>
#include <QTimer>

#include "base/interruption.h"
#include "common/text.h"
#include "window/main_window.h"
#include "window/resources.h"

namespace {

/// Where the command line puts them too, unless nothing can be written here.
std::filesystem::path runs_folder() {
  const bool can_write = QFileInfo(".").isWritable() && !QDir::current().isRoot();
  return (can_write ? QDir::current() : QDir::home()).filesystemAbsolutePath() / "runs";
}

}  // namespace

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape)
  const QApplication application(argc, argv);
  reprise::ui::set_up_application();
  QApplication::setApplicationVersion(REPRISE_VERSION);
  QCommandLineParser parser;
  parser.addHelpOption();
  parser.addVersionOption();
  parser.addPositionalArgument("path", "A run folder, a trace or a config to open.", "[path]");
  parser.process(application);

  reprise::ui::MainWindow window(reprise::run::installed_engine(), runs_folder());
  if (!parser.positionalArguments().isEmpty())
    window.open(reprise::ui::to_path(parser.positionalArguments().front()));
  window.show();

  // Ctrl-C, a closed terminal and a logout save the run, as closing the window does.
  reprise::catch_interruption();
  QTimer watch;
  QObject::connect(&watch, &QTimer::timeout, &window, [&] {
    if (reprise::take_interruption()) window.stop_and_close();
  });
  watch.start(200);
  return QApplication::exec();
}
