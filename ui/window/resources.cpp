#include "window/resources.h"

#include <QApplication>
#include <QFontDatabase>
#include <QIcon>
#include <QPainter>

#include "base/files.h"
#include "common/keyboard.h"

static void load_embedded_font() { Q_INIT_RESOURCE(font); }

namespace reprise::ui {
namespace {

/// Gapped kernels above, the same kernels replayed below.
QPixmap draw_icon() {
  QPixmap icon(64, 64);
  icon.fill(Qt::transparent);
  QPainter painter(&icon);
  painter.setRenderHint(QPainter::Antialiasing);
  painter.setPen(Qt::NoPen);
  painter.setBrush(QColor(0x1F2A37));
  painter.drawRoundedRect(icon.rect(), 12, 12);
  for (int kernel = 0; kernel < 3; ++kernel) {
    painter.fillRect(10 + 18 * kernel, 14, 8, 14, QColor(0x9CA3AF));
    painter.fillRect(10 + 9 * kernel, 36, 8, 14, QColor(0x34D399));
  }
  return icon;
}

}  // namespace

std::filesystem::path resource_folder() {
  return (program_folder() / "../share/reprise").lexically_normal();
}

void set_up_application() {
  QApplication::setOrganizationName("Reprise");
  QApplication::setApplicationName("Reprise");
  QApplication::setDesktopFileName("reprise");
  QApplication::setWindowIcon(draw_icon());
  load_embedded_font();
  QFontDatabase::addApplicationFont(":/DejaVuSans.ttf");
  QApplication::setFont(QFont("DejaVu Sans", QApplication::font().pointSize()));
  serve_keyboard();
}

}  // namespace reprise::ui
