#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <string_view>

namespace reprise {

/// Owns a file descriptor.
class FileHandle {
 public:
  FileHandle() = default;
  /// Throws InputError with the system's reason.
  FileHandle(const std::filesystem::path& path, int flags, unsigned mode = 0666);
  explicit FileHandle(int descriptor) : descriptor_(descriptor) {}
  FileHandle(FileHandle&& other) noexcept;
  FileHandle& operator=(FileHandle&& other) noexcept;
  ~FileHandle();

  int get() const { return descriptor_; }
  /// Locks the file, which has to be open for writing, until this handle closes. False if another
  /// handle has; a file system without locks prevents nothing.
  bool try_lock() const;
  /// By any other handle, in any process.
  bool is_locked() const;
  explicit operator bool() const { return descriptor_ >= 0; }

 private:
  int descriptor_ = -1;
};

/// A regular file, mapped read-only. Throws InputError if it is missing or no regular file.
class MappedFile {
 public:
  explicit MappedFile(const std::filesystem::path& path);
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile();

  std::string_view bytes() const { return bytes_; }

 private:
  std::string_view bytes_;
};

/// A new folder of this user alone, which is removed with its content.
class TemporaryFolder {
 public:
  explicit TemporaryFolder(
      const std::filesystem::path& parent = std::filesystem::temp_directory_path());
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder();

  const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
};

std::string last_system_error();
/// False, with errno set, if it cannot.
bool write_all(int descriptor, std::string_view bytes);

/// Writes the pieces one after another. After a crash or a full disk, `path` holds either its old
/// content or all of the new.
void write_atomically(const std::filesystem::path& path, std::span<const std::string_view> pieces);
void write_atomically(const std::filesystem::path& path, std::string_view content);

/// The folder that holds the running program.
std::filesystem::path program_folder();

}  // namespace reprise
