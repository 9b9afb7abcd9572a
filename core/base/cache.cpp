#include "base/cache.h"

#include <cstdlib>

#include "base/files.h"

namespace reprise {

std::filesystem::path cache_folder() {
  const char* chosen = std::getenv("XDG_CACHE_HOME");
  const char* home = std::getenv("HOME");
  const std::filesystem::path folder =
      chosen && *chosen ? chosen : std::filesystem::path(home ? home : ".") / ".cache";
  create_directories(folder / "reprise");
  return folder / "reprise";
}

std::filesystem::path cached(const std::string& name,
                             const std::function<void(const std::filesystem::path&)>& make) {
  std::filesystem::path place = cache_folder() / name;
  if (exists(place)) return place;
  const TemporaryFolder unfinished(cache_folder());
  make(unfinished.path() / name);
  std::error_code error;
  rename(unfinished.path() / name, place, error);
  // Another process may have been quicker.
  if (!exists(place))
    throw std::filesystem::filesystem_error("cannot fill the cache", place, error);
  return place;
}

}  // namespace reprise
