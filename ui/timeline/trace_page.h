#pragma once

#include <QWidget>

#include <filesystem>

#include "common/latest_job.h"
#include "timeline/trace_view.h"

class QLabel;
class QProgressBar;
class QStackedWidget;

namespace reprise::ui {

class Canvas;
class EmptyState;

/// One trace: its timeline and the tables below it.
class TracePage : public QWidget {
  Q_OBJECT

 public:
  /// `first_tool` starts the row above the timeline, and stays when no trace shows.
  explicit TracePage(QWidget* first_tool = nullptr);

  /// Loads a trace, or a folder of ranks, in the background. Progress and errors show in the page.
  void open(const std::filesystem::path& file_or_folder);
  void open(const std::filesystem::path& name, const TraceSource& source);
  /// Shows no trace, and tells the user what to do.
  void show_hint(const QString& title, const QString& hint);

  TraceView& view() { return view_; }
  Canvas& canvas() { return *canvas_; }

 signals:
  void opened(const std::filesystem::path& file_or_folder);

 private:
  QWidget* make_tool_row();
  QWidget* make_tables();
  void show_trace(std::shared_ptr<const LoadedTrace> loaded);

  TraceView view_;
  QWidget* tools_ = nullptr;
  QStackedWidget* stack_;
  EmptyState* empty_;
  QProgressBar* progress_;
  QLabel* notes_;
  QLabel* verdict_;
  Canvas* canvas_;
  std::shared_ptr<std::atomic<double>> share_read_;
  LatestJob loading_;
};

}  // namespace reprise::ui
