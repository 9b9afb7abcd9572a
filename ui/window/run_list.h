#pragma once

#include <QListWidget>

#include <filesystem>

namespace reprise::ui {

/// The runs in one folder, those opened from elsewhere and the sample. A tick overlays a run's
/// curves.
class RunList : public QListWidget {
  Q_OBJECT

 public:
  explicit RunList(std::filesystem::path runs_folder);

  /// Selects it, and lists it from now on, also after a restart.
  void remember(const std::filesystem::path& folder);
  void set_live(const std::filesystem::path& folder);
  std::vector<std::filesystem::path> ticked() const;

 signals:
  void chosen(const std::filesystem::path& folder);
  void ticks_changed();

 private:
  void reload(const std::filesystem::path& current);

  std::filesystem::path runs_folder_;
  std::filesystem::path live_;
};

std::filesystem::path sample_run_folder();

}  // namespace reprise::ui
