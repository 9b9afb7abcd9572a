#pragma once

#include <QWidget>

#include <cstdint>
#include <filesystem>
#include <memory>

namespace reprise::ui {

/// The Timeline tab: one trace, its timeline and the tables below it.
class TracePage : public QWidget {
  Q_OBJECT

 public:
  explicit TracePage(QWidget* parent = nullptr);
  ~TracePage() override;

  /// Loads a trace, or a folder of ranks, in the background. Progress and errors show in the page.
  void open(const std::filesystem::path& file_or_folder);
  void clear();
  /// What the page tells the user to do while it has no trace.
  void set_empty_hint(const QString& hint);
  /// Zooms to the step with this number, at once or when the trace that is loading arrives.
  void show_step(int64_t step);
  /// Loads a second trace and shows what changed from it to the open one.
  void diff_against(const std::filesystem::path& file_or_folder);

  bool has_trace() const;

  /// The widget that shows the lanes and takes the clicks.
  QWidget* canvas() const;
  /// Where in canvas() the widest visible kernel is drawn (without a GPU, the widest operator)
  /// whose name or module contains `text`. Empty if there is none.
  QRect kernel_rect(const QString& text = {}) const;
  /// The full name and the module of the selected slice. Empty if there is none.
  QString selected_name() const;
  QString selected_module() const;

 signals:
  void loaded();
  void failed(const QString& message);

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace reprise::ui
