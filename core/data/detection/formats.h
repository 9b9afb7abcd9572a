#pragma once

#include <optional>
#include <span>

#include "data/detection/dataset.h"

/// What the readers of the formats share.
namespace reprise::data {

namespace fs = std::filesystem;
using Files = std::vector<fs::path>;

/// Sorted, without hidden files and those that macOS adds.
Files files_below(const fs::path& folder);
Files with_extension(const Files& files, std::string_view extension);
/// Without a byte order mark.
std::string read_text(const fs::path& file);
/// "train", "val" or "test" if a part of `path` says so; else "train".
std::string split_named_in(const fs::path& path);

/// Finds files whatever their letter case, listing each folder once.
class FileFinder {
 public:
  std::optional<fs::path> find(const fs::path& path);

 private:
  std::map<fs::path, std::map<std::string, fs::path>> listings_;
};

/// Collects a dataset and counts what it has to mend.
class DatasetBuilder {
 public:
  /// `edges` are left, top, right and bottom as shares of the image. `place` is asked where the box
  /// is written only if there is something to say. Throws InputError.
  void add_box(run::Picture& picture, int32_t label, std::array<double, 4> edges,
               const std::function<std::string()>& place, bool crowd = false);
  /// `what` follows a number: "images have no label file".
  void count(const std::string& what, const std::function<std::string()>& place);
  Dataset finish(const fs::path& source);

  Dataset dataset;

 private:
  std::map<std::string, std::pair<int64_t, std::string>> counts_;
};

/// Finds the image that an annotation names, by the nearest folder where several have that name.
class ImageIndex {
 public:
  explicit ImageIndex(const Files& files);
  std::optional<fs::path> find(std::string name, const fs::path& annotation) const;

 private:
  std::multimap<std::string, fs::path> by_stem_;
};

bool is_yolo_yaml(const fs::path& file);
void read_yolo_yaml(const fs::path& file, DatasetBuilder& builder);
void read_yolo_folder(const fs::path& root, const Files& files, DatasetBuilder& builder);
bool is_coco_file(const fs::path& file);
void read_coco(const fs::path& root, const Files& annotations, const Files& files,
               DatasetBuilder& builder);
void read_voc(const fs::path& root, const Files& files, DatasetBuilder& builder);

/// Both give a folder in the cache.
fs::path unpacked(const fs::path& zip, const run::OnProgress& progress);
fs::path generated_shapes();

}  // namespace reprise::data
