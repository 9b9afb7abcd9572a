#include "window/appearance.h"

#include <QActionGroup>
#include <QApplication>
#include <QMenu>
#include <QSettings>

#include "common/colors.h"

namespace reprise::ui {
namespace {

QPalette palette_of(const QColor& window, const QColor& base, const QColor& text,
                    const QColor& accent) {
  QPalette palette(window);
  for (const auto role : {QPalette::WindowText, QPalette::Text, QPalette::ButtonText}) {
    palette.setColor(role, text);
    palette.setColor(QPalette::Disabled, role, blend(text, window, 0.55));
  }
  palette.setColor(QPalette::Base, base);
  palette.setColor(QPalette::Disabled, QPalette::Base, window);
  palette.setColor(QPalette::AlternateBase, blend(base, text, 0.04));
  palette.setColor(QPalette::PlaceholderText, blend(text, window, 0.42));
  palette.setColor(QPalette::Highlight, accent);
  palette.setColor(QPalette::HighlightedText, base);
  palette.setColor(QPalette::Link, accent);
  return palette;
}

}  // namespace

void offer_appearances(QMenu& menu) {
  // A palette with nothing set leaves each colour to the desktop.
  QPalette desktops;
  desktops.setResolveMask(0);
  const QString chosen = QSettings().value("appearance", "desktop").toString();
  auto* group = new QActionGroup(&menu);
  for (const auto& [key, text, palette] :
       std::initializer_list<std::tuple<QString, QString, QPalette>>{
           {"desktop", "The desktop's &colours", desktops},
           {"light", "L&ight", palette_of(0xefefef, Qt::white, Qt::black, 0x2a7ab8)},
           {"dark", "&Dark", palette_of(0x33363b, 0x212327, 0xe6e6e6, 0x64a8e8)}}) {
    QAction* action = menu.addAction(text, [key = key, palette = palette] {
      QSettings().setValue("appearance", key);
      QApplication::setPalette(palette);
    });
    action->setCheckable(true);
    action->setChecked(key == chosen);
    group->addAction(action);
    if (key == chosen) QApplication::setPalette(palette);
  }
}

}  // namespace reprise::ui
