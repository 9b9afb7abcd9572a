#include "base/interruption.h"

#include <atomic>
#include <condition_variable>
#include <csignal>
#include <initializer_list>

namespace reprise {
namespace {

std::atomic<bool> interrupted = false;

}  // namespace

void catch_interruption() {
  struct sigaction action{};
  action.sa_handler = [](int) { interrupted = true; };
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) {
    // A closing terminal may hang up twice.
    action.sa_flags = signal == SIGHUP ? SA_RESTART : SA_RESTART | SA_RESETHAND;
    struct sigaction before{};
    ::sigaction(signal, nullptr, &before);
    // nohup asks to outlive the terminal.
    if (signal != SIGHUP || before.sa_handler != SIG_IGN) ::sigaction(signal, &action, nullptr);
  }
  // A write that fails then says why, in place of ending the program.
  for (const int signal : {SIGPIPE, SIGXFSZ}) std::signal(signal, SIG_IGN);
}

bool sleep_unless(const std::stop_token& stop, std::chrono::milliseconds time) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any().wait_for(lock, stop, time, [] { return false; });
  return !stop.stop_requested();
}

bool take_interruption() { return interrupted.exchange(false); }

}  // namespace reprise
