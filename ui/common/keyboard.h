#pragma once

namespace reprise::ui {

/// In every window from now on, Enter presses the button that has the focus, and a ring shows the
/// focus between a key and the next click. Qt's own marks are faint, and tables and the timeline
/// have none.
void serve_keyboard();

/// Whether a key was pressed since the last click.
bool is_using_keyboard();

}  // namespace reprise::ui
