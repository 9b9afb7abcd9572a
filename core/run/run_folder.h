#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "base/files.h"
#include "run/options.h"

namespace reprise::run {

inline constexpr std::string_view config_name = "config.yaml";
inline constexpr std::string_view events_name = "events.jsonl";
inline constexpr std::string_view last_checkpoint_name = "checkpoints/last.safetensors";
inline constexpr std::string_view best_checkpoint_name = "checkpoints/best.safetensors";

bool holds_run(const std::filesystem::path& folder);

/// Throws InputError, which says so, unless `folder` holds a run.
void require_run(const std::filesystem::path& folder);

/// Throws InputError if a new run in `folder` would overwrite anything.
void require_room_for_run(const std::filesystem::path& folder);

/// The runs directly in `parent`, the one that was last written first.
std::vector<std::filesystem::path> list_runs(const std::filesystem::path& parent);

/// `parent`/`model`-N with the lowest N above those that exist.
std::filesystem::path next_run_folder(const std::filesystem::path& parent, std::string_view model);

/// `folder`/`file`. Throws InputError if that leaves the folder.
std::filesystem::path file_in_run(const std::filesystem::path& folder, const std::string& file);

/// The right to write one run folder. The system takes it back when the process dies.
class FolderLock {
 public:
  /// Throws InputError if another run has the folder.
  explicit FolderLock(const std::filesystem::path& folder);

 private:
  FileHandle handle_;
};

}  // namespace reprise::run
