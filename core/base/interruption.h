#pragma once

namespace reprise {

/// From now on, the first Ctrl-C, termination or hang-up is only noted. A second ends the program.
void catch_interruption();
/// Whether one was noted since the last call.
bool take_interruption();

}  // namespace reprise
