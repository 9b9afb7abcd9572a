#pragma once

#include <QColor>
#include <QPalette>

#include <cstddef>

namespace reprise::ui {

/// `from` moved by `share` (0 to 1) of the way to `to`.
QColor blend(const QColor& from, const QColor& to, double share);

/// The colours that suit a palette, light or dark. Cheap: make one where it is needed, and a
/// change of theme needs no more than a repaint.
struct Colors {
  explicit Colors(const QPalette& palette);

  /// Colours that are easy to tell apart. They repeat after kSeriesCount.
  QColor series(size_t index) const;
  static constexpr size_t kSeriesCount = 12;

  /// A faint form of `color` that text can stand on.
  QColor tint(const QColor& color) const;

  bool dark;
  QColor background;
  QColor text;
  QColor faint_text;
  QColor grid;
  QColor accent;
  QColor eager;
  QColor capture;
  QColor replay;
  QColor warning;
};

}  // namespace reprise::ui
