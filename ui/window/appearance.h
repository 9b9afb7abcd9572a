#pragma once

class QMenu;

namespace reprise::ui {

/// Applies the colours that the user last chose, and adds the choice to `menu`. Without a plug-in
/// for the desktop, Qt 6.4 does not know that it is dark.
void offer_appearances(QMenu& menu);

}  // namespace reprise::ui
