#include "window/manual.h"

#include <QDialog>
#include <QDir>
#include <QHBoxLayout>
#include <QListWidget>
#include <QScreen>
#include <QTextBrowser>
#include <QTextTable>

#include "common/colors.h"
#include "window/resources.h"

namespace reprise::ui {
namespace {

class PageBrowser final : public QTextBrowser {
 public:
  PageBrowser() {
    setObjectName("manualPage");
    document()->setDocumentMargin(16);
    connect(this, &QTextBrowser::sourceChanged, this, &PageBrowser::loosen_tables);
  }

 private:
  /// Pictures are made as wide as the text.
  QVariant loadResource(int type, const QUrl& name) override {
    QVariant content = QTextBrowser::loadResource(type, name);
    if (type != QTextDocument::ImageResource) return content;
    const double width = viewport()->width() - 2 * document()->documentMargin() - 20;
    QImage picture =
        QImage::fromData(content.toByteArray())
            .scaledToWidth(qRound(width * devicePixelRatio()), Qt::SmoothTransformation);
    picture.setDevicePixelRatio(devicePixelRatio());
    return picture;
  }

  void loosen_tables() {
    for (QTextFrame* frame : document()->rootFrame()->childFrames()) {
      auto* table = qobject_cast<QTextTable*>(frame);
      if (!table) continue;
      QTextTableFormat format = table->format();
      format.setBorderCollapse(true);
      format.setBorderBrush(Colors(palette()).grid);
      format.setCellPadding(4);
      format.setTopMargin(6);
      format.setBottomMargin(6);
      table->setFormat(format);
    }
  }
};

QDialog* make_manual(QWidget& parent) {
  auto* dialog = new QDialog(&parent);
  dialog->setObjectName("manual");
  dialog->setAttribute(Qt::WA_DeleteOnClose);
  dialog->setWindowTitle("Manual");
  dialog->resize(QSize(980, 720).boundedTo(parent.screen()->availableSize() - QSize(0, 60)));
  auto* pages = new QListWidget;
  pages->setObjectName("manualPages");
  pages->setSpacing(2);
  auto* browser = new PageBrowser;
  QList<QUrl> files;
  for (const QFileInfo& page :
       QDir(resource_folder() / "manual").entryInfoList({"*.md"}, QDir::Files, QDir::Name)) {
    QFile file(page.filePath());
    if (!file.open(QIODevice::ReadOnly)) continue;
    pages->addItem(file.readLine().mid(1).trimmed());
    files << QUrl::fromLocalFile(page.filePath());
  }
  pages->setFixedWidth(pages->sizeHintForColumn(0) + 16);
  QObject::connect(pages, &QListWidget::currentRowChanged, browser, [=](int row) {
    if (row >= 0 && browser->source().fileName() != files[row].fileName())
      browser->setSource(files[row]);
  });
  QObject::connect(browser, &QTextBrowser::sourceChanged, pages, [=](const QUrl& source) {
    const auto file =
        std::ranges::find(files, source.fileName(), [](const QUrl& any) { return any.fileName(); });
    if (file != files.end()) pages->setCurrentRow(static_cast<int>(file - files.begin()));
  });
  auto* row = new QHBoxLayout(dialog);
  row->addWidget(pages);
  row->addWidget(browser, 1);
  dialog->show();
  pages->setCurrentRow(0);
  return dialog;
}

}  // namespace

void show_manual(QWidget& parent) {
  auto* dialog = parent.findChild<QDialog*>("manual");
  if (!dialog || dialog->isHidden()) dialog = make_manual(parent);
  dialog->raise();
  dialog->activateWindow();
}

}  // namespace reprise::ui
