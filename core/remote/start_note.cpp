#include "remote/start_note.h"

#include <fcntl.h>

#include "base/error.h"

namespace reprise::remote {
namespace fs = std::filesystem;
namespace {

fs::path note_beside(fs::path folder) { return folder += ".starting"; }

}  // namespace

std::unique_ptr<StartNote> StartNote::claim(const fs::path& folder) {
  create_directories(folder.parent_path());
  const fs::path file = note_beside(folder);
  FileHandle handle(file, O_RDWR | O_CREAT | O_NOFOLLOW);
  if (!handle.try_lock()) return nullptr;
  resize_file(file, 0);
  return std::make_unique<StartNote>(file, std::move(handle));
}

bool StartNote::is_pending(const fs::path& folder) {
  return exists(note_beside(folder)) && FileHandle(note_beside(folder), O_RDONLY).is_locked();
}

void StartNote::throw_refusal(const fs::path& folder) {
  const fs::path file = note_beside(folder);
  if (!exists(file)) return;
  const std::string reason(MappedFile(file).bytes());
  remove(file);
  throw InputError("{}", reason.empty() ? "the run was killed before its first step" : reason);
}

StartNote::~StartNote() {
  std::error_code already_gone;
  if (!file_.empty()) remove(file_, already_gone);
}

void StartNote::leave(const std::string& refusal) {
  write_all(handle_.get(), refusal);
  file_.clear();
}

}  // namespace reprise::remote
