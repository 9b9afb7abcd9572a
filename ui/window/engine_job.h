#pragma once

#include <QLabel>
#include <QTimer>

#include <mutex>

#include "base/error.h"
#include "common/latest_job.h"
#include "common/text.h"
#include "run/report.h"

namespace reprise::ui {

/// A question to the engine in the background, whose progress and failure show in a label.
class EngineJob {
 public:
  explicit EngineJob(QLabel* label) : label_(label) {
    QObject::connect(&timer_, &QTimer::timeout, label, [this] {
      if (!job_.running()) return timer_.stop();
      const std::lock_guard lock(told_->mutex);
      label_->setText(to_qt(told_->text));
    });
  }

  /// `ask` takes a run::OnProgress.
  template <typename Ask, typename Done>
  void start(const Ask& ask, Done done) {
    told_ = std::make_shared<Told>();
    timer_.start(100);
    job_.start(
        [ask, told = told_](const std::stop_token& stop) {
          return ask([&](std::string_view what, double share) {
            if (stop.stop_requested()) throw Error("cancelled");
            const std::lock_guard lock(told->mutex);
            told->text = run::describe_progress(what, share);
          });
        },
        std::move(done), [this](const QString& message) { label_->setText(message); });
  }

  void cancel() { job_.cancel(); }

 private:
  struct Told {
    std::mutex mutex;
    std::string text = "Reading";
  };

  QLabel* label_;
  std::shared_ptr<Told> told_;
  QTimer timer_;
  LatestJob job_;
};

}  // namespace reprise::ui
