#include "window/open_run.h"

#include <QElapsedTimer>

namespace reprise::ui {

std::function<std::filesystem::path(const std::stop_token&)> OpenRun::source_of(
    const std::string& file) const {
  return [link = link, file](const std::stop_token&) { return link->fetch(file); };
}

bool OpenRun::read_on() {
  const auto state = [&] { return std::tuple(history.offset, was_live, has_more, preparation); };
  const auto before = state();
  // Asked before reading, so that the last event is not missed.
  was_live = live();
  preparation = link->preparation();
  QElapsedTimer timer;
  timer.start();
  do {
    has_more = history.catch_up(*link).more;
  } while (has_more && timer.elapsed() < 20);
  if (folder.empty() && history.start) {
    folder = history.start->folder;
    if (address) address = remote::parse_address(folder);
  }
  return state() != before;
}

}  // namespace reprise::ui
