#pragma once

class QWidget;

namespace reprise::ui {

/// Opens resources/manual in a window of its own.
void show_manual(QWidget& parent);

}  // namespace reprise::ui
