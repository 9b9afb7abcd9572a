#include "run/run_folder.h"

#include <fcntl.h>

#include <algorithm>
#include <charconv>

#include "base/error.h"
#include "base/text.h"

namespace reprise::run {
namespace fs = std::filesystem;

bool holds_run(const fs::path& folder) {
  std::error_code unreadable;
  return fs::is_regular_file(folder / config_name, unreadable) &&
         fs::is_regular_file(folder / events_name, unreadable);
}

void require_run(const fs::path& folder) {
  if (holds_run(folder)) return;
  throw InputError("{}: holds no run; a run folder has {} and {}", folder.string(), config_name,
                   events_name);
}

void require_room_for_run(const fs::path& folder) {
  if (!fs::exists(folder)) return;
  if (!fs::is_directory(folder)) throw InputError("{}: is a file, not a folder", folder.string());
  if (holds_run(folder)) {
    throw InputError("{}: already holds a run; choose another folder, or resume that run",
                     folder.string());
  }
  for (const fs::path name : {config_name, events_name, {"checkpoints"}, {"traces"}}) {
    if (fs::exists(folder / name) && !fs::is_empty(folder / name)) {
      throw InputError("{}: a run here would overwrite its {}; choose another folder",
                       folder.string(), name.string());
    }
  }
}

std::vector<fs::path> list_runs(const fs::path& parent) {
  std::vector<std::pair<fs::file_time_type, fs::path>> dated;
  std::error_code unreadable;
  for (const fs::path& folder : fs::directory_iterator(parent, unreadable)) {
    if (!holds_run(folder)) continue;
    dated.emplace_back(fs::last_write_time(folder / events_name, unreadable), folder);
  }
  std::ranges::sort(dated, std::greater());
  std::vector<fs::path> runs;
  runs.reserve(dated.size());
  for (auto& [time, folder] : dated) runs.push_back(std::move(folder));
  return runs;
}

fs::path next_run_folder(const fs::path& parent, std::string_view model) {
  const std::string stem = lowercase(fs::path(model).stem().string()) + "-";
  int64_t highest = 0;
  std::error_code unreadable;
  for (const fs::path& entry : fs::directory_iterator(parent, unreadable)) {
    const std::string name = entry.filename();
    if (!name.starts_with(stem)) continue;
    int number = 0;
    std::from_chars(name.data() + stem.size(), name.data() + name.size(), number);
    highest = std::max<int64_t>(highest, number);
  }
  return parent / (stem + std::to_string(highest + 1));
}

fs::path file_in_run(const fs::path& folder, const std::string& file) {
  const fs::path relative = fs::path(file).lexically_normal();
  if (relative.empty() || relative.is_absolute() || *relative.begin() == "..") {
    throw InputError("{}: '{}' is not a file of this run", folder.string(), file);
  }
  return folder / relative;
}

FolderLock::FolderLock(const fs::path& folder) : handle_(folder / events_name, O_RDWR | O_CREAT) {
  if (!handle_.try_lock()) {
    throw InputError("{}: another run is writing to this folder", folder.string());
  }
}

}  // namespace reprise::run
