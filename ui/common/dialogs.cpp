#include "common/dialogs.h"

#include <QFileDialog>
#include <QMessageBox>

#include "common/text.h"

namespace reprise::ui {

void show_warning(QWidget* parent, const QString& text) {
  auto* box = new QMessageBox(QMessageBox::Warning, "Reprise", text, QMessageBox::Ok, parent);
  box->setTextFormat(Qt::PlainText);
  box->setAttribute(Qt::WA_DeleteOnClose);
  box->open();
}

void ask_where_to_save(QWidget* parent, const QString& title, const QString& suggestion,
                       const std::function<void(const std::filesystem::path&)>& chosen) {
  auto* dialog = new QFileDialog(parent, title);
  dialog->setAttribute(Qt::WA_DeleteOnClose);
  dialog->setAcceptMode(QFileDialog::AcceptSave);
  dialog->setDefaultSuffix(QFileInfo(suggestion).completeSuffix());
  dialog->selectFile(suggestion);
  QObject::connect(dialog, &QFileDialog::fileSelected, parent,
                   [chosen](const QString& file) { chosen(to_path(file)); });
  dialog->open();
}

}  // namespace reprise::ui
