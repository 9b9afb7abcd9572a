#pragma once

#include <QAbstractButton>

namespace reprise::ui {

/// A sliding switch with its text in front.
class GraphSwitch : public QAbstractButton {
 public:
  GraphSwitch();
  QSize sizeHint() const override;

 protected:
  void paintEvent(QPaintEvent* event) override;
};

}  // namespace reprise::ui
