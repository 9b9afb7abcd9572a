#include "window/manual.h"

#include <QDialog>
#include <QDir>
#include <QHBoxLayout>
#include <QListWidget>
#include <QTextBrowser>

#include "window/resources.h"

namespace reprise::ui {

void show_manual(QWidget* parent) {
  auto* dialog = new QDialog(parent);
  dialog->setAttribute(Qt::WA_DeleteOnClose);
  dialog->setWindowTitle("Manual");
  dialog->resize(980, 720);
  auto* pages = new QListWidget;
  pages->setFixedWidth(170);
  auto* browser = new QTextBrowser;
  browser->document()->setDocumentMargin(16);
  const QFileInfoList files =
      QDir(resource_folder() / "manual").entryInfoList({"*.md"}, QDir::Files, QDir::Name);
  for (const QFileInfo& page : files) {
    QFile file(page.filePath());
    pages->addItem(file.open(QIODevice::ReadOnly) ? file.readLine().mid(1).trimmed()
                                                  : page.fileName());
  }
  QObject::connect(pages, &QListWidget::currentRowChanged, browser, [=](int row) {
    browser->setSource(QUrl::fromLocalFile(files.value(row).filePath()));
  });
  pages->setCurrentRow(0);
  auto* row = new QHBoxLayout(dialog);
  row->addWidget(pages);
  row->addWidget(browser, 1);
  dialog->show();
}

}  // namespace reprise::ui
