#include "base/files.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>
#include <utility>

#include "base/error.h"

namespace reprise {
namespace fs = std::filesystem;

std::string last_system_error() { return std::generic_category().message(errno); }

bool write_all(int descriptor, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = ::write(descriptor, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) return false;
    if (written > 0) bytes.remove_prefix(written);
  }
  return true;
}

FileHandle::FileHandle(const fs::path& path, int flags, unsigned mode)
    : descriptor_(::open(path.c_str(), flags | O_CLOEXEC, mode)) {
  if (descriptor_ < 0) throw InputError("{}: {}", path.string(), last_system_error());
}

FileHandle::FileHandle(FileHandle&& other) noexcept
    : descriptor_(std::exchange(other.descriptor_, -1)) {}

FileHandle& FileHandle::operator=(FileHandle&& other) noexcept {
  std::swap(descriptor_, other.descriptor_);
  return *this;
}

FileHandle::~FileHandle() {
  if (descriptor_ >= 0) ::close(descriptor_);
}

bool FileHandle::try_lock() const {
  struct flock whole = {.l_type = F_WRLCK};
  return ::fcntl(descriptor_, F_OFD_SETLK, &whole) == 0 || errno != EAGAIN;
}

bool FileHandle::is_locked() const {
  struct flock whole = {.l_type = F_RDLCK};
  return ::fcntl(descriptor_, F_OFD_GETLK, &whole) == 0 && whole.l_type != F_UNLCK;
}

MappedFile::MappedFile(const fs::path& path) {
  // Without O_NONBLOCK, opening a named pipe would wait for a writer.
  const FileHandle file(path, O_RDONLY | O_NONBLOCK);
  if (fs::is_directory(path)) throw InputError("{}: is a folder, not a file", path.string());
  if (!fs::is_regular_file(path)) throw InputError("{}: is not a regular file", path.string());
  const size_t size = fs::file_size(path);
  if (size == 0) return;
  void* data = ::mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file.get(), 0);
  if (data == MAP_FAILED) throw InputError("{}: {}", path.string(), last_system_error());
  bytes_ = {static_cast<const char*>(data), size};
}

MappedFile::~MappedFile() {
  if (!bytes_.empty()) ::munmap(const_cast<char*>(bytes_.data()), bytes_.size());
}

TemporaryFolder::TemporaryFolder(const fs::path& parent) {
  std::string name = parent / "reprise-XXXXXX";
  if (!::mkdtemp(name.data())) throw Error("cannot make {}: {}", name, last_system_error());
  path_ = name;
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code left_behind;
  fs::remove_all(path_, left_behind);
}

void write_atomically(const fs::path& path, std::span<const std::string_view> pieces) {
  const fs::path partial = fs::path(path) += ".partial";
  const FileHandle file(partial, O_WRONLY | O_CREAT | O_TRUNC);
  bool written = true;
  for (const std::string_view piece : pieces) written = written && write_all(file.get(), piece);
  if (written && ::fsync(file.get()) == 0 && ::rename(partial.c_str(), path.c_str()) == 0) return;
  const std::string cause = last_system_error();
  ::unlink(partial.c_str());
  throw Error("cannot write {}: {}", path.string(), cause);
}

void write_atomically(const fs::path& path, std::string_view content) {
  write_atomically(path, std::span(&content, 1));
}

fs::path program_folder() { return fs::read_symlink("/proc/self/exe").parent_path(); }

}  // namespace reprise
