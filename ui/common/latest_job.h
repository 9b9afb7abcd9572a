#pragma once

#include <QObject>
#include <QString>

#include <functional>
#include <memory>
#include <stop_token>
#include <utility>

namespace reprise::ui {

/// Runs work in the background and answers on the UI thread. Only the newest job answers: starting
/// another, cancelling or destroying this object asks the old one to stop and drops its result.
class LatestJob {
 public:
  using Failed = std::function<void(const QString& message)>;

  LatestJob() = default;
  ~LatestJob();

  /// Calls `work(std::stop_token)` on another thread, then `done(result)`, or `failed` with the
  /// text of what it threw. `work` may outlive the owner, so it captures values and never `this`.
  template <typename Work, typename Done>
  void start(Work work, Done done, Failed failed = {}) {
    launch(
        [work = std::move(work), done = std::move(done)](const std::stop_token& stop) mutable {
          auto result = std::make_shared<decltype(work(stop))>(work(stop));
          return Answer([result, done]() mutable { done(std::move(*result)); });
        },
        std::move(failed));
  }

  void cancel();
  bool running() const { return current_ != nullptr; }

 private:
  using Answer = std::function<void()>;
  struct Ticket;

  void launch(std::function<Answer(const std::stop_token&)> work, Failed failed);

  QObject receiver_;
  std::shared_ptr<Ticket> current_;
};

}  // namespace reprise::ui
