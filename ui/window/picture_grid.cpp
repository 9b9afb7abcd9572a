#include "window/picture_grid.h"

#include <QCache>
#include <QGuiApplication>
#include <QImageReader>
#include <QPainter>
#include <QStyledItemDelegate>

#include <ranges>

#include "base/error.h"
#include "common/colors.h"
#include "common/latest_job.h"
#include "common/text.h"

namespace reprise::ui {
namespace {

QImage read_thumbnail(const QString& file, QSize room) {
  QImageReader reader(file);
  reader.setAutoTransform(true);
  reader.setDecideFormatFromContent(true);
  reader.setScaledSize(reader.size().scaled(room.width(), room.width(), Qt::KeepAspectRatio));
  return reader.read();
}

}  // namespace

class PictureGrid::Pictures final : public QAbstractListModel {
 public:
  Pictures(QObject* parent, QSize cell) : QAbstractListModel(parent), cell(cell) {}

  int rowCount(const QModelIndex& /*parent*/) const override {
    return static_cast<int>(pictures.size());
  }
  QVariant data(const QModelIndex& index, int role) const override {
    return role == Qt::ToolTipRole ? plain_tooltip(to_qt(pictures[index.row()].file)) : QVariant();
  }

  void replace(std::vector<run::Picture> others) {
    beginResetModel();
    pictures = std::move(others);
    endResetModel();
  }

  /// Null until it is read. One is read at a time, and each repaint asks for the next.
  const QImage* thumbnail(int row) {
    const QString file = to_qt(pictures[row].file);
    if (!thumbnails_.contains(file) && !reading_.running()) {
      reading_.start(
          [file, room = cell * qApp->devicePixelRatio(), link = link](const std::stop_token&) {
            try {
              return read_thumbnail(
                  link ? to_qt(link->fetch_picture(file.toStdString()).string()) : file, room);
            } catch (const Error&) {
              return QImage();
            }
          },
          [this, file](QImage image) {
            thumbnails_.insert(file, new QImage(std::move(image)));
            emit dataChanged(index(0), index(rowCount({}) - 1));
          });
    }
    return thumbnails_.object(file);
  }

  const QSize cell;
  std::vector<run::Picture> pictures;
  std::vector<std::string> classes;
  std::shared_ptr<run::RunLink> link;
  double confidence = 0;

 private:
  QCache<QString, QImage> thumbnails_{400};
  LatestJob reading_;
};

class PictureGrid::Painter final : public QStyledItemDelegate {
 public:
  explicit Painter(Pictures& model) : QStyledItemDelegate(&model), model_(model) {}

  QSize sizeHint(const QStyleOptionViewItem& /*option*/,
                 const QModelIndex& /*index*/) const override {
    return model_.cell;
  }

  void paint(QPainter* painter, const QStyleOptionViewItem& option,
             const QModelIndex& index) const override {
    const Colors colors(option.palette);
    const QImage* image = model_.thumbnail(index.row());
    painter->save();
    painter->fillRect(option.rect, colors.grid);
    if (image && image->isNull()) painter->drawText(option.rect, Qt::AlignCenter, "not readable");
    if (image && !image->isNull()) {
      QRect frame(QPoint(), image->size().scaled(option.rect.size(), Qt::KeepAspectRatio));
      frame.moveCenter(option.rect.center());
      painter->setRenderHint(QPainter::SmoothPixmapTransform);
      painter->drawImage(frame, *image);
      painter->setClipRect(option.rect);
      draw_boxes(*painter, frame, model_.pictures[index.row()], colors);
    }
    painter->restore();
  }

 private:
  void draw_boxes(QPainter& painter, QRectF frame, const run::Picture& picture,
                  const Colors& colors) const {
    QFont small = painter.font();
    small.setPixelSize(10);
    painter.setFont(small);
    const auto draw = [&](const run::Box& box, bool is_main, bool has_score) {
      const QRectF rect(
          frame.left() + box.left * frame.width(), frame.top() + box.top * frame.height(),
          (box.right - box.left) * frame.width(), (box.bottom - box.top) * frame.height());
      const QColor color = colors.series(static_cast<uint32_t>(box.label));
      painter.setPen(is_main ? QPen(color, 1.5) : QPen(Qt::white, 1, Qt::DashLine));
      painter.drawRect(rect);
      if (!is_main || static_cast<size_t>(box.label) >= model_.classes.size()) return;
      const QString name = to_qt(model_.classes[box.label]).left(24);
      const QString text =
          has_score && frame.width() > 250 ? name + " " + QString::number(box.score, 'f', 2) : name;
      const QRectF tag(rect.topLeft(),
                       QSizeF(painter.fontMetrics().horizontalAdvance(text) + 4, 12));
      if (tag.width() > 1.6 * rect.width()) return;
      painter.fillRect(tag, color);
      painter.setPen(Qt::white);
      painter.drawText(tag, Qt::AlignCenter, text);
    };
    for (const run::Box& box : picture.truth) draw(box, picture.found.empty(), false);
    for (const run::Box& box : picture.found | std::views::reverse) {
      if (box.score >= model_.confidence) draw(box, true, true);
    }
  }

  Pictures& model_;
};

PictureGrid::PictureGrid(const QString& name, int side)
    : pictures_(new Pictures(this, {side, side * 3 / 4})) {
  setObjectName(name);
  setModel(pictures_);
  setItemDelegate(new Painter(*pictures_));
  setViewMode(IconMode);
  setMovement(Static);
  setResizeMode(Adjust);
  setUniformItemSizes(true);
  setSelectionMode(NoSelection);
  setSpacing(3);
}

void PictureGrid::show_pictures(std::vector<run::Picture> pictures,
                                std::vector<std::string> classes) {
  pictures_->classes = std::move(classes);
  pictures_->replace(std::move(pictures));
}

void PictureGrid::set_link(std::shared_ptr<run::RunLink> link) {
  pictures_->link = std::move(link);
}

void PictureGrid::set_confidence(double least) {
  pictures_->confidence = least;
  viewport()->update();
}

}  // namespace reprise::ui
