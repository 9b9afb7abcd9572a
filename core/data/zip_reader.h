#pragma once

#include <ATen/core/Tensor.h>

#include <filesystem>
#include <map>
#include <memory>
#include <string>

struct zip;

namespace reprise::data {

/// Reads a zip's entries into memory and verifies their checksums. Throws InputError, which leaves
/// it to the caller to name the file.
class ZipReader {
 public:
  explicit ZipReader(const std::filesystem::path& file);

  /// Each entry's bytes when unpacked.
  const std::map<std::string, uint64_t>& sizes() const { return sizes_; }
  /// As uint8.
  at::Tensor read(const std::string& name) const;

 private:
  std::shared_ptr<zip> zip_;
  std::map<std::string, uint64_t> sizes_;
};

}  // namespace reprise::data
