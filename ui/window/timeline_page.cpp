#include "window/timeline_page.h"

#include <QBoxLayout>
#include <QComboBox>

#include "common/text.h"
#include "timeline/trace_page.h"

namespace reprise::ui {

TimelinePage::TimelinePage() : recordings_(new QComboBox), trace_(new TracePage(recordings_)) {
  recordings_->setObjectName("recordings");
  recordings_->setSizeAdjustPolicy(QComboBox::AdjustToContents);
  trace_->setObjectName("recording");
  connect(recordings_, &QComboBox::activated, this, &TimelinePage::open_recording);
  (new QVBoxLayout(this))->addWidget(trace_);
}

void TimelinePage::refresh(const std::shared_ptr<OpenRun>& run) {
  if (std::exchange(run_, run) != run) {
    recordings_->clear();
    has_opened_ = false;
  }
  const std::vector<run::RecordingEvent>& all = run->history.recordings;
  for (const run::RecordingEvent& recording : std::span(all).subspan(recordings_->count())) {
    recordings_->addItem(QString("Steps %1–%2, %3")
                             .arg(recording.first_step)
                             .arg(recording.last_step)
                             .arg(to_qt(to_string(recording.mode))));
  }
  recordings_->setVisible(!all.empty());
  if (all.empty()) {
    trace_->show_hint("No recording yet",
                      run->live() ? "Press Record to see the next steps, kernel by kernel."
                                  : "Resume this run and press Record to see its steps.");
  }
  if (isVisible()) showEvent(nullptr);
}

void TimelinePage::showEvent(QShowEvent* /*event*/) {
  if (!has_opened_ && recordings_->count() > 0) open_recording(recordings_->count() - 1);
}

void TimelinePage::open_recording(size_t index) {
  has_opened_ = true;
  recordings_->setCurrentIndex(static_cast<int>(index));
  const std::string& file = run_->history.recordings[index].file;
  trace_->open(file, run_->source_of(file));
}

}  // namespace reprise::ui
