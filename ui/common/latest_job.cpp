#include "common/latest_job.h"

#include <QThreadPool>

#include <algorithm>
#include <mutex>

#include "common/text.h"

namespace reprise::ui {

struct LatestJob::Ticket {
  /// Held while an answer is posted, so that the owner cannot die in the middle of it.
  std::mutex posting;
  std::stop_source stop;
};

LatestJob::~LatestJob() { cancel(); }

void LatestJob::cancel() {
  if (const auto ticket = std::exchange(current_, nullptr)) {
    const std::scoped_lock lock(ticket->posting);
    ticket->stop.request_stop();
  }
}

void LatestJob::launch(std::function<Answer(const std::stop_token&)> work, Failed failed) {
  cancel();
  current_ = std::make_shared<Ticket>();

  // With one thread per core, two long loads would keep every short job waiting.
  constexpr int kFewestThreads = 8;
  QThreadPool* pool = QThreadPool::globalInstance();
  pool->setMaxThreadCount(std::max(pool->maxThreadCount(), kFewestThreads));

  pool->start([this, ticket = current_, work = std::move(work), failed = std::move(failed)] {
    if (ticket->stop.stop_requested()) return;
    Answer answer;
    try {
      answer = work(ticket->stop.get_token());
    } catch (const std::exception& error) {
      answer = [failed, message = to_qt(error.what())] {
        if (failed) failed(message);
      };
    }
    const std::scoped_lock lock(ticket->posting);
    if (ticket->stop.stop_requested()) return;
    QMetaObject::invokeMethod(
        &receiver_,
        [this, ticket, answer = std::move(answer)] {
          if (ticket != current_) return;
          current_.reset();
          answer();
        },
        Qt::QueuedConnection);
  });
}

}  // namespace reprise::ui
