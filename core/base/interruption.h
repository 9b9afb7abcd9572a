#pragma once

#include <chrono>
#include <stop_token>

namespace reprise {

/// From now on, the first Ctrl-C, termination or hang-up is only noted. A second ends the program.
void catch_interruption();
/// Whether one was noted since the last call.
bool take_interruption();

/// Returns false, and early, once `stop` is requested.
bool sleep_unless(const std::stop_token& stop, std::chrono::milliseconds time);

}  // namespace reprise
