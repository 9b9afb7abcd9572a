#pragma once

#include <memory>

#include "base/files.h"

namespace reprise::remote {

/// A locked file beside the folder of a run that is being prepared, and so has written nothing yet.
/// It reserves the name, and tells a window that was cut off meanwhile what became of the start.
class StartNote {
 public:
  /// Null if another run is starting there. Throws InputError.
  static std::unique_ptr<StartNote> claim(const std::filesystem::path& folder);
  static bool is_pending(const std::filesystem::path& folder);
  /// Throws InputError with the reason that was left, if one was, and removes the note.
  static void throw_refusal(const std::filesystem::path& folder);

  StartNote(std::filesystem::path file, FileHandle handle)
      : file_(std::move(file)), handle_(std::move(handle)) {}
  ~StartNote();
  /// The file then outlives this object.
  void leave(const std::string& refusal);

 private:
  std::filesystem::path file_;
  FileHandle handle_;
};

}  // namespace reprise::remote
