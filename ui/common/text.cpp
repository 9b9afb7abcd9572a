#include "common/text.h"

#include <QFile>
#include <QLabel>
#include <QTextDocument>

namespace reprise::ui {

QString to_qt(std::string_view text) {
  return QString::fromUtf8(text.data(), static_cast<qsizetype>(text.size()));
}

std::filesystem::path to_path(const QString& text) { return QFile::encodeName(text).toStdString(); }

QLabel* plain_label(const QString& text, QWidget* parent) {
  auto* label = new QLabel(parent);
  label->setTextFormat(Qt::PlainText);
  label->setText(text);
  return label;
}

QLabel* form_label(const QString& text) {
  QLabel* label = plain_label(text);
  label->setFixedWidth(label->fontMetrics().horizontalAdvance("Epochs without mosaic  "));
  return label;
}

QString capitalized(std::string_view text) {
  const QString words = to_qt(text);
  return words.left(1).toUpper() + words.mid(1);
}

QString plain_tooltip(const QString& text) {
  return text.isEmpty() ? text : Qt::convertFromPlainText(text, Qt::WhiteSpaceNormal);
}

}  // namespace reprise::ui
