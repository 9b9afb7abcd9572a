#pragma once

#include <QString>

#include <filesystem>
#include <functional>

class QWidget;

/// Each opens over the window of `parent`, and returns at once.
namespace reprise::ui {

void show_warning(QWidget* parent, const QString& text);

/// A name that is typed without an extension gets that of `suggestion`.
void ask_where_to_save(QWidget* parent, const QString& title, const QString& suggestion,
                       const std::function<void(const std::filesystem::path&)>& chosen);

}  // namespace reprise::ui
