#pragma once

#include <QSettings>
#include <QSplitter>

namespace reprise::ui {

/// Gives a splitter the sizes that the user last dragged one of that name to.
inline void keep_sizes(QSplitter& splitter, const QString& name) {
  const QString key = "splitters/" + name;
  splitter.restoreState(QSettings().value(key).toByteArray());
  QObject::connect(&splitter, &QSplitter::splitterMoved, &splitter,
                   [&splitter, key] { QSettings().setValue(key, splitter.saveState()); });
}

}  // namespace reprise::ui
