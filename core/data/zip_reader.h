#pragma once

#include <ATen/core/Tensor.h>

#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <string>

struct zip;

namespace reprise::data {

/// Reads a zip's entries and verifies their checksums. Throws InputError, which leaves
/// it to the caller to name the file.
class ZipReader {
 public:
  /// The default suits tensors, which hardly shrink.
  explicit ZipReader(const std::filesystem::path& file, int most_inflation = 10);

  /// Each entry's bytes when unpacked.
  const std::map<std::string, uint64_t>& sizes() const { return sizes_; }
  /// As uint8.
  at::Tensor read(const std::string& name) const;
  void read_in_pieces(const std::string& name,
                      const std::function<void(std::string_view)>& take) const;

 private:
  uint64_t size_of(const std::string& name) const;

  std::shared_ptr<zip> zip_;
  std::map<std::string, uint64_t> sizes_;
};

}  // namespace reprise::data
