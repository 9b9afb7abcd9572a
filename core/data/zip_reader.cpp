#include "data/zip_reader.h"

#include <ATen/ops/empty.h>
#include <zip.h>

#include "base/error.h"

namespace reprise::data {

ZipReader::ZipReader(const std::filesystem::path& file, int most_inflation)
    : zip_(zip_open(file.c_str(), ZIP_RDONLY, nullptr), zip_discard) {
  if (!zip_) throw InputError("not a zip archive, or one that is cut off");
  double bytes = 0;
  for (int64_t index = 0; index < zip_get_num_entries(zip_.get(), 0); ++index) {
    zip_stat_t entry;
    if (zip_stat_index(zip_.get(), index, 0, &entry) != 0)
      throw InputError("the archive's list of files is damaged");
    sizes_[entry.name] = entry.size;
    bytes += static_cast<double>(entry.size);
  }
  if (bytes > 1e8 + most_inflation * static_cast<double>(file_size(file)))
    throw InputError("the archive inflates more than {} times", most_inflation);
}

uint64_t ZipReader::size_of(const std::string& name) const {
  if (!sizes_.contains(name)) throw InputError("the archive has no {:.200}", name);
  return sizes_.at(name);
}

at::Tensor ZipReader::read(const std::string& name) const {
  const at::Tensor bytes = at::empty({static_cast<int64_t>(size_of(name))}, at::kByte);
  char* next = static_cast<char*>(bytes.data_ptr());
  read_in_pieces(name, [&](std::string_view piece) { next = std::ranges::copy(piece, next).out; });
  return bytes;
}

void ZipReader::read_in_pieces(const std::string& name,
                               const std::function<void(std::string_view)>& take) const {
  uint64_t left = size_of(name);
  const std::unique_ptr<zip_file_t, decltype(&zip_fclose)> input(
      zip_fopen(zip_.get(), name.c_str(), 0), zip_fclose);
  if (!input) throw InputError("the archive is damaged in {:.200}, or has a password", name);
  std::vector<char> piece(1 << 16);
  // The checksum is compared by the read that meets the end.
  while (true) {
    const int64_t count = zip_fread(input.get(), piece.data(), piece.size());
    if (count == 0 && left == 0) return;
    if (count <= 0 || std::cmp_greater(count, left))
      throw InputError("the archive is damaged in {:.200}", name);
    take({piece.data(), static_cast<size_t>(count)});
    left -= count;
  }
}

}  // namespace reprise::data
