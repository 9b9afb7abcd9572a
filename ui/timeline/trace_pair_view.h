#pragma once

#include <QWidget>

#include <filesystem>
#include <memory>

namespace reprise::ui {

/// Two timelines, one above the other, on one time scale and zoomed together. Each opens on a
/// typical step of its trace, and those two steps start at the same place.
class TracePairView : public QWidget {
  Q_OBJECT

 public:
  struct Side {
    QString title;
    std::filesystem::path file;
  };

  explicit TracePairView(QWidget* parent = nullptr);
  ~TracePairView() override;

  /// Loads both in the background. Errors show in the view.
  void open(const Side& upper, const Side& lower);
  void clear();

 signals:
  void loaded();

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace reprise::ui
