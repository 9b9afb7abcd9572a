#include "window/open_run.h"

#include <QElapsedTimer>

namespace reprise::ui {

bool OpenRun::read_on() {
  const uint64_t before = history.offset;
  QElapsedTimer timer;
  timer.start();
  do {
    has_more = history.catch_up(*link).more;
  } while (has_more && timer.elapsed() < 20);
  if (folder.empty() && history.start) folder = history.start->folder;
  return history.offset != before;
}

}  // namespace reprise::ui
