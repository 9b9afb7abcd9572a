#include <fstream>

#include "base/cache.h"
#include "base/error.h"
#include "base/text.h"
#include "data/detection/formats.h"
#include "data/zip_reader.h"

namespace reprise::data {
namespace {

/// Images hardly shrink, and labels by about ten.
constexpr int most_dataset_inflation = 100;

void unpack_entry(const ZipReader& zip, const std::string& entry, const fs::path& folder) {
  std::string name = entry;
  std::ranges::replace(name, '\\', '/');
  if (name.ends_with('/')) return;
  const fs::path relative = fs::path(name).relative_path().lexically_normal();
  if (relative.empty() || *relative.begin() == "..")
    throw InputError("'{}' would lie outside the dataset", name);
  create_directories((folder / relative).parent_path());
  std::ofstream output(folder / relative, std::ios::binary);
  zip.read_in_pieces(entry, [&](std::string_view piece) { output << piece; });
  if (!output.flush())
    throw Error("cannot unpack {} into {}; is that disk full?", name, cache_folder().string());
}

void unpack(const fs::path& file, const fs::path& folder, const run::OnProgress& progress) {
  try {
    const ZipReader zip(file, most_dataset_inflation);
    create_directories(folder);
    double done = 0;
    for (const auto& [entry, size] : zip.sizes()) {
      if (progress) progress("Unpacking", done++ / static_cast<double>(zip.sizes().size()));
      unpack_entry(zip, entry, folder);
    }
  } catch (const InputError& error) {
    throw InputError("{}: {}", file.string(), error.what());
  }
}

}  // namespace

fs::path unpacked(const fs::path& zip, const run::OnProgress& progress) {
  const std::string identity = fmt::format("{} {} {}", zip.string(), file_size(zip),
                                           last_write_time(zip).time_since_epoch().count());
  return cached(fmt::format("{}-{:x}", zip.stem().string(), std::hash<std::string>()(identity)),
                [&](const fs::path& folder) { unpack(zip, folder, progress); });
}

}  // namespace reprise::data
