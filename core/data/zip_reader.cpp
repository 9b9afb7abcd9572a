#include "data/zip_reader.h"

#include <ATen/ops/empty.h>
#include <zip.h>

#include "base/error.h"

namespace reprise::data {

ZipReader::ZipReader(const std::filesystem::path& file)
    : zip_(zip_open(file.c_str(), ZIP_RDONLY, nullptr), zip_discard) {
  constexpr int most_inflation = 10;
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

at::Tensor ZipReader::read(const std::string& name) const {
  if (!sizes_.contains(name)) throw InputError("the archive has no {:.200}", name);
  const auto size = static_cast<int64_t>(sizes_.at(name));
  const at::Tensor bytes = at::empty({size}, at::kByte);
  const std::unique_ptr<zip_file_t, decltype(&zip_fclose)> input(
      zip_fopen(zip_.get(), name.c_str(), 0), zip_fclose);
  // The checksum is compared by the read that meets the end.
  char beyond = 0;
  if (!input || zip_fread(input.get(), bytes.data_ptr(), size) != size ||
      zip_fread(input.get(), &beyond, 1) != 0) {
    throw InputError("the archive is damaged in {:.200}", name);
  }
  return bytes;
}

}  // namespace reprise::data
