#include "run/run_copy.h"

#include <set>

#include "run/history.h"
#include "run/run_folder.h"

namespace reprise::run {
namespace fs = std::filesystem;

void copy_run(RunLink& link, const fs::path& folder) {
  create_directories(folder.parent_path());
  const TemporaryFolder unfinished(folder.parent_path());
  const fs::path copy = unfinished.path() / "run";
  const auto take = [&](const std::string& name) {
    const fs::path target = file_in_run(copy, name);
    create_directories(target.parent_path());
    fs::copy(link.fetch(name), target, fs::copy_options::recursive);
  };
  take(std::string(config_name));
  take(std::string(events_name));

  const History history = read_history(copy);
  std::set<std::string> names;
  for (const CheckpointEvent& checkpoint : history.checkpoints) names.insert(checkpoint.file);
  for (const RecordingEvent& recording : history.recordings) names.insert(recording.file);
  for (const CompareEvent& comparison : history.comparisons) {
    names.insert({comparison.eager.trace, comparison.replay.trace});
  }
  names.erase("");
  for (const std::string& name : names) take(name);
  rename(copy, folder);
}

}  // namespace reprise::run
