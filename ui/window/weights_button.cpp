#include "window/weights_button.h"

#include "common/dialogs.h"

namespace reprise::ui {

WeightsButton::WeightsButton(const QString& text, std::shared_ptr<run::Engine> engine,
                             QLabel* message)
    : QPushButton(text), engine_(std::move(engine)), message_(message), job_(message) {
  setObjectName("exportWeights");
  connect(this, &QPushButton::clicked, this, [this] {
    ask_where_to_save(this, is_state_dict_ ? "Export the state dict" : "Export for LibreYOLO",
                      to_qt(folder_ + (is_state_dict_ ? "/model.safetensors" : "/model.pt")),
                      [this](const std::filesystem::path& file) { export_to(file); });
  });
}

void WeightsButton::refresh(const OpenRun& run) {
  setEnabled(!run.address && !run.is_sample && !run.history.checkpoints.empty());
  is_state_dict_ = run.history.start && run::is_exported(run.history.start->model);
  if (std::exchange(folder_, run.folder.string()) != run.folder.string()) job_.cancel();
}

void WeightsButton::export_to(const std::string& file) {
  job_.start(
      [engine = engine_, folder = folder_, file](const run::OnProgress&) {
        return run::describe_export(file, engine->export_weights(folder, file));
      },
      [this](const std::string& advice) { message_->setText(to_qt(advice)); });
}

}  // namespace reprise::ui
