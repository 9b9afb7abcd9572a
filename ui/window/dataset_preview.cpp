#include "window/dataset_preview.h"

#include <QVBoxLayout>

#include <ranges>

#include "window/picture_grid.h"

namespace reprise::ui {

DatasetPreview::DatasetPreview(std::shared_ptr<run::Engine> engine)
    : engine_(std::move(engine)),
      summary_(plain_label()),
      samples_(new PictureGrid("datasetSamples", 196)),
      reading_(summary_) {
  summary_->setObjectName("datasetSummary");
  summary_->setWordWrap(true);
  summary_->setTextInteractionFlags(Qt::TextSelectableByMouse);
  samples_->setFixedHeight(160);
  auto* column = new QVBoxLayout(this);
  column->setContentsMargins(0, 0, 0, 0);
  column->addWidget(summary_);
  column->addWidget(samples_);
  hide();
}

void DatasetPreview::show_dataset(const std::string& data) {
  if (std::exchange(data_, data) == data) return;
  setVisible(!data.empty());
  samples_->hide();
  if (data.empty()) return reading_.cancel();
  reading_.start(
      [engine = engine_, data](const run::OnProgress& progress) {
        return engine->describe_data(data, progress);
      },
      [this](const run::DatasetSummary& dataset) {
        constexpr size_t most_problems = 5;
        QStringList parts;
        for (const std::string& line : describe(dataset)) parts << to_qt(line).left(300);
        QStringList lines = {parts.join(" · ")};
        for (const std::string& problem : dataset.problems | std::views::take(most_problems))
          lines << to_qt(problem);
        if (dataset.problems.size() > most_problems)
          lines << "`reprise data` lists the other problems.";
        summary_->setText(lines.join('\n'));
        samples_->show_pictures(dataset.samples, dataset.classes);
        samples_->show();
      });
}

}  // namespace reprise::ui
