#include <zip.h>

#include <fstream>

#include "base/cache.h"
#include "base/error.h"
#include "base/text.h"
#include "data/detection/formats.h"

namespace reprise::data {
namespace {

/// Images hardly shrink, and labels by about ten.
constexpr uint64_t most_zip_expansion = 100;

class ZipFile {
 public:
  explicit ZipFile(const fs::path& file)
      : file_(file), zip_(zip_open(file.c_str(), ZIP_RDONLY, nullptr), zip_discard) {
    if (!zip_) throw InputError("{}: not a zip file, or one that is cut off", file.string());
  }

  void unpack(const fs::path& folder, const run::OnProgress& progress) {
    const auto count = static_cast<uint64_t>(zip_get_num_entries(zip_.get(), 0));
    std::vector<zip_stat_t> entries(count);
    double bytes = 0;
    for (uint64_t index = 0; index < count; ++index) {
      if (zip_stat_index(zip_.get(), index, 0, &entries[index]) != 0)
        throw damaged("its list of files");
      bytes += static_cast<double>(entries[index].size);
    }
    if (bytes > std::max(1e8, static_cast<double>(most_zip_expansion * file_size(file_)))) {
      throw InputError("{}: it inflates more than {} times, which no dataset does", file_.string(),
                       most_zip_expansion);
    }
    create_directories(folder);
    for (const zip_stat_t& entry : entries) {
      if (progress)
        progress("Unpacking", static_cast<double>(entry.index) / static_cast<double>(count));
      unpack_entry(entry, folder);
    }
  }

 private:
  InputError damaged(std::string_view what) const {
    return InputError("{}: cannot read {}; the zip is damaged or has a password", file_.string(),
                      what);
  }

  void unpack_entry(const zip_stat_t& entry, const fs::path& folder) {
    std::string name = entry.name;
    std::ranges::replace(name, '\\', '/');
    if (name.ends_with('/')) return;
    const fs::path relative = fs::path(name).relative_path().lexically_normal();
    if (relative.empty() || *relative.begin() == "..")
      throw InputError("{}: '{}' would lie outside the dataset", file_.string(), name);
    create_directories((folder / relative).parent_path());
    const std::unique_ptr<zip_file_t, decltype(&zip_fclose)> input(
        zip_fopen_index(zip_.get(), entry.index, 0), zip_fclose);
    if (!input) throw damaged(name);
    std::ofstream output(folder / relative, std::ios::binary);
    std::vector<char> piece(1 << 16);
    uint64_t written = 0;
    while (const int64_t count = zip_fread(input.get(), piece.data(), piece.size())) {
      written += count;
      if (count < 0 || written > entry.size) throw damaged(name);
      output.write(piece.data(), count);
    }
    if (!output.flush())
      throw Error("cannot unpack {} into {}; is that disk full?", file_.string(),
                  cache_folder().string());
  }

  fs::path file_;
  std::unique_ptr<zip_t, decltype(&zip_discard)> zip_;
};

}  // namespace

fs::path unpacked(const fs::path& zip, const run::OnProgress& progress) {
  const std::string identity = fmt::format("{} {} {}", zip.string(), file_size(zip),
                                           last_write_time(zip).time_since_epoch().count());
  return cached(fmt::format("{}-{:x}", zip.stem().string(), std::hash<std::string>()(identity)),
                [&](const fs::path& folder) { ZipFile(zip).unpack(folder, progress); });
}

}  // namespace reprise::data
