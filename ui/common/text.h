#pragma once

#include <QString>

#include <filesystem>
#include <string_view>

class QLabel;
class QWidget;

namespace reprise::ui {

QString to_qt(std::string_view text);
std::filesystem::path to_path(const QString& text);

/// A label that never reads its text as markup.
QLabel* plain_label(const QString& text = {}, QWidget* parent = nullptr);

/// As wide as every other label of the run form.
QLabel* form_label(const QString& text);

QString capitalized(std::string_view text);

/// Tooltips have no plain mode, so users' text is escaped for them.
QString plain_tooltip(const QString& text);

}  // namespace reprise::ui
