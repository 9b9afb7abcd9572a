#include "timeline/export_button.h"

#include <QImageWriter>
#include <QMenu>

#include "common/dialogs.h"
#include "common/text.h"
#include "trace/writer.h"

namespace reprise::ui {

ExportButton::ExportButton(TraceView& view, QWidget& timeline) : view_(view), timeline_(timeline) {
  setObjectName("export");
  setText("Export");
  setMenu(new QMenu(this));
  menu()->addAction("Visible range as a &picture…", this,
                    [this] { ask("Save a picture", "timeline.png", &ExportButton::save_picture); });
  menu()->addAction("Visible range as a &trace with labels…", this,
                    [this] { ask("Save a trace", "timeline.json.gz", &ExportButton::save_trace); });
  QAction* ranks = menu()->addAction("The same with one file for each &rank…", this, [this] {
    ask("Name a new folder for the ranks", "ranks", &ExportButton::save_ranks);
  });
  connect(menu(), &QMenu::aboutToShow, this,
          [this, ranks] { ranks->setVisible(view_.trace().ranks().size() > 1); });
}

void ExportButton::ask(const QString& title, const QString& suggestion,
                       void (ExportButton::*save)(const std::filesystem::path&)) {
  ask_where_to_save(this, title, suggestion, [this, save](const std::filesystem::path& file) {
    if (view_.loaded()) (this->*save)(file);
  });
}

void ExportButton::save_picture(const std::filesystem::path& file) {
  QImageWriter writer(to_qt(file.string()), "png");
  if (!writer.write(timeline_.grab().toImage())) {
    finish(writer.fileName() + ": " + writer.errorString());
  }
}

template <typename Write>
void ExportButton::write_in_background(const Write& write) {
  setEnabled(false);
  setText("Exporting…");
  writing_.start(
      [write, loaded = view_.loaded(), range = view_.visible()](const std::stop_token&) {
        write(loaded->trace, range);
        return true;
      },
      [this](bool) { finish({}); }, [this](const QString& problem) { finish(problem); });
}

void ExportButton::save_trace(const std::filesystem::path& file) {
  write_in_background([file](const trace::Trace& trace, trace::TimeRange range) {
    write_trace(trace, file, {range});
  });
}

void ExportButton::save_ranks(const std::filesystem::path& folder) {
  write_in_background([folder](const trace::Trace& trace, trace::TimeRange range) {
    write_ranks(trace, folder, range);
  });
}

void ExportButton::finish(const QString& problem) {
  setEnabled(true);
  setText("Export");
  if (!problem.isEmpty()) show_warning(this, problem);
}

}  // namespace reprise::ui
