#include "window/detect_page.h"

#include <QBoxLayout>
#include <QComboBox>
#include <QFileDialog>
#include <QPushButton>
#include <QSlider>

#include "common/table.h"
#include "window/picture_grid.h"
#include "window/weights_button.h"

namespace reprise::ui {
namespace {

/// The slider goes no lower, so that it never needs the network again.
constexpr int least_percent = 1;

}  // namespace

DetectPage::DetectPage(std::shared_ptr<run::Engine> engine)
    : engine_(std::move(engine)),
      controls_(new QWidget),
      split_(new QComboBox),
      confidence_(new QSlider(Qt::Horizontal)),
      message_(plain_label()),
      classes_(make_table("classScores", {"", ""}, 0)),
      pictures_(new PictureGrid("detections", 400)),
      job_(message_) {
  controls_->setLayout(make_buttons());
  message_->setObjectName("detectMessage");
  message_->setWordWrap(true);
  message_->setTextInteractionFlags(Qt::TextSelectableByMouse);
  classes_->setFixedWidth(200);
  auto* results = new QHBoxLayout;
  results->addWidget(pictures_, 1);
  results->addWidget(classes_);
  auto* column = new QVBoxLayout(this);
  column->addWidget(controls_);
  column->addWidget(message_);
  column->addLayout(results, 1);
}

QLayout* DetectPage::make_buttons() {
  auto* row = new QHBoxLayout;
  row->setContentsMargins(0, 0, 0, 0);
  const auto add_button = [&](const QString& text, const std::function<void()>& clicked) {
    auto* button = new QPushButton(text);
    button->setObjectName(text);
    connect(button, &QPushButton::clicked, this, clicked);
    row->addWidget(button);
    return button;
  };
  add_button("Evaluate", [this] { detect({.split = split_->currentText().toStdString()}); });
  split_->addItems({"val", "test", "train"});
  row->addWidget(split_);
  row->addSpacing(14);
  add_button("Predict an image…",
             [this] { predict(QFileDialog::getOpenFileName(this, "Choose an image")); });
  add_button("Predict a folder…", [this] {
    predict(QFileDialog::getExistingDirectory(this, "Choose a folder of images"));
  });
  save_ = add_button("Save predictions…", [this] { save_predictions(); });
  row->addSpacing(14);
  row->addWidget(export_ = new WeightsButton("Export…", engine_, message_));
  row->addStretch();

  QLabel* least = plain_label();
  confidence_->setObjectName("confidence");
  confidence_->setRange(least_percent, 99);
  confidence_->setFixedWidth(130);
  connect(confidence_, &QSlider::valueChanged, this, [this, least](int percent) {
    least->setText(QString("Confidence %1").arg(percent / 100.0, 0, 'f', 2));
    pictures_->set_confidence(percent / 100.0);
  });
  confidence_->setValue(25);
  row->addWidget(least);
  row->addWidget(confidence_);
  return row;
}

void DetectPage::refresh(const OpenRun& run) {
  controls_->setEnabled(!run.is_sample && !run.history.checkpoints.empty());
  export_->refresh(run);
  if (std::exchange(folder_, run.folder.string()) == run.folder.string()) return;
  job_.cancel();
  save_->setEnabled(false);
  classes_->hide();
  pictures_->show_pictures({}, {});
  message_->setText(
      "Once the run has a checkpoint, evaluate its best weights, try them on your images, or "
      "export them.");
}

void DetectPage::detect(run::DetectRequest request) {
  request.weights = folder_;
  job_.start([engine = engine_, request](
                 const run::OnProgress& progress) { return engine->detect(request, progress); },
             [this, request](run::Detections result) {
               const bool is_evaluation = request.images.empty();
               QString text = QString("%1 images").arg(result.pictures.size());
               if (is_evaluation)
                 text += ", the worst first, with the labelled boxes dashed · " +
                         to_qt(run::describe(result.metrics));
               if (!request.drawings.empty()) text += ", saved in " + to_qt(request.drawings);
               message_->setText(text);
               images_ = request.images;
               save_->setEnabled(!is_evaluation);
               classes_->setVisible(is_evaluation);
               fill_table(*classes_, run::class_table(result.metrics), "<>");
               pictures_->show_pictures(std::move(result.pictures), std::move(result.classes));
             });
}

void DetectPage::predict(const QString& images) {
  if (!images.isEmpty())
    detect({.images = images.toStdString(),
            .confidence = least_percent / 100.0,
            .overlap = run::prediction_overlap});
}

void DetectPage::save_predictions() {
  const QString folder =
      QFileDialog::getExistingDirectory(this, "Choose a folder for the JSON and the drawn images");
  if (folder.isEmpty()) return;
  detect({.images = images_,
          .confidence = confidence_->value() / 100.0,
          .overlap = run::prediction_overlap,
          .drawings = folder.toStdString()});
}

}  // namespace reprise::ui
