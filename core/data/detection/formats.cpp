#include "data/detection/formats.h"

#include <cmath>
#include <set>

#include "base/error.h"
#include "base/files.h"
#include "base/text.h"
#include "data/image.h"
#include "data/shuffle.h"

namespace reprise::data {
namespace {

constexpr size_t most_files = 5'000'000;
constexpr int deepest_folder = 16;
constexpr size_t most_classes = 10'000;

/// The same whatever the run's seed, so that runs stay comparable.
void split_off_validation(Dataset& dataset) {
  std::vector<run::Picture> all = std::exchange(dataset.splits["train"], {});
  const size_t count = std::max<size_t>(all.size() / 10, 1);
  for (size_t index = 0; index < all.size(); ++index) {
    dataset.splits[shuffled(index, all.size(), 0) < count ? "val" : "train"].push_back(
        std::move(all[index]));
  }
  dataset.problems.push_back(fmt::format(
      "There is no validation split, so {} of the {} training images were set aside for it.", count,
      all.size()));
}

}  // namespace

Files files_below(const fs::path& folder) {
  Files files;
  const auto options = fs::directory_options::follow_directory_symlink |
                       fs::directory_options::skip_permission_denied;
  for (auto entry = fs::recursive_directory_iterator(folder, options); entry != end(entry);
       ++entry) {
    const bool is_hidden = is_hidden_entry(entry->path());
    if (is_hidden) entry.disable_recursion_pending();
    if (entry.depth() > deepest_folder || files.size() > most_files) {
      throw InputError("{}: has folders more than {} deep, or more than {} files", folder.string(),
                       deepest_folder, format_count(most_files));
    }
    if (!is_hidden && !entry->is_directory()) files.push_back(entry->path());
  }
  std::ranges::sort(files, {}, &fs::path::native);
  return files;
}

Files with_extension(const Files& files, std::string_view extension) {
  Files chosen;
  std::ranges::copy_if(files, std::back_inserter(chosen), [&](const fs::path& file) {
    return lowercase(file.extension().string()) == extension;
  });
  return chosen;
}

std::string read_text(const fs::path& file) {
  const MappedFile content(file);
  return std::string(content.bytes().substr(content.bytes().starts_with("\xEF\xBB\xBF") ? 3 : 0));
}

std::string split_named_in(const fs::path& path) {
  std::string named = "train";
  for (const std::string& word : split(lowercase(path.string()), "/_-. 0123456789")) {
    if (word == "train" || word == "training") named = "train";
    if (word == "val" || word == "valid" || word == "validation") named = "val";
    if (word == "test" || word == "testing") named = "test";
  }
  return named;
}

std::optional<fs::path> FileFinder::find(const fs::path& path) {
  std::error_code unreadable;
  if (exists(path, unreadable)) return path;
  if (!path.has_relative_path()) return std::nullopt;
  std::optional<fs::path> parent = find(path.parent_path());
  if (!parent || path.filename().empty()) return parent;
  const auto [listing, is_new] = listings_.try_emplace(*parent);
  if (is_new) {
    for (const fs::path& entry : fs::directory_iterator(*parent, unreadable))
      listing->second[lowercase(entry.filename().string())] = entry;
  }
  const auto found = listing->second.find(lowercase(path.filename().string()));
  return found == listing->second.end() ? std::nullopt : std::optional(found->second);
}

void DatasetBuilder::count(const std::string& what, const std::function<std::string()>& place) {
  auto& [number, first] = counts_[what];
  if (number++ == 0) first = place();
}

void DatasetBuilder::add_box(run::Picture& picture, int32_t label, std::array<double, 4> edges,
                             const std::function<std::string()>& place, bool crowd) {
  bool is_clipped = false;
  for (double& edge : edges) {
    if (!std::isfinite(edge)) throw InputError("{}: a coordinate is not a finite number", place());
    if (edge < -0.5 || edge > 1.5) {
      throw InputError("{}: the box lies far outside its image; {}", place(),
                       dataset.format == "YOLO" ? "YOLO takes shares from 0 to 1, not pixels"
                                                : "is the image's size right?");
    }
    // Less than this is the rounding of the file's decimals.
    is_clipped = is_clipped || edge < -1e-4 || edge > 1 + 1e-4;
    edge = std::clamp(edge, 0.0, 1.0);
  }
  const run::Box box{label,
                     static_cast<float>(edges[0]),
                     static_cast<float>(edges[1]),
                     static_cast<float>(edges[2]),
                     static_cast<float>(edges[3]),
                     1,
                     crowd};
  if (box.right <= box.left || box.bottom <= box.top) return count("Empty boxes, dropped", place);
  if (is_clipped) count("Boxes partly outside their image, clipped", place);
  if (crowd) count("Crowd regions, used in evaluation only", place);
  picture.truth.push_back(box);
}

Dataset DatasetBuilder::finish(const fs::path& source) {
  std::erase_if(dataset.splits, [](const auto& named) { return named.second.empty(); });
  dataset.had_one_split = dataset.splits.size() == 1;
  if (!dataset.splits.contains("train") && dataset.had_one_split) {
    dataset.splits = {{"train", std::move(dataset.splits.begin()->second)}};
  }
  const std::vector<run::Picture>& training = dataset.splits["train"];
  if (std::ranges::all_of(training,
                          [](const run::Picture& picture) { return picture.truth.empty(); })) {
    throw InputError("{}: read as {}, none of its {} training images has a box", source.string(),
                     dataset.format, training.size());
  }
  if (dataset.classes.size() > most_classes)
    throw InputError("{}: has more than {} classes", source.string(), most_classes);
  for (size_t index = 0; index < dataset.classes.size(); ++index) {
    std::string& name = dataset.classes[index];
    name = printable(trimmed(name));
    if (name.empty()) name = fmt::format("class {}", index);
  }
  for (const auto& [what, counted] : counts_) {
    dataset.problems.push_back(
        fmt::format("{}: {}, the first at {}.", what, format_count(counted.first), counted.second));
  }
  if (!dataset.splits.contains("val")) {
    if (training.size() < 2)
      throw InputError("{}: one image is too few to train and validate", source.string());
    split_off_validation(dataset);
  }
  return std::move(dataset);
}

ImageIndex::ImageIndex(const Files& files) {
  for (const fs::path& file : files) {
    if (has_image_extension(file)) by_stem_.emplace(lowercase(file.stem().string()), file);
  }
}

std::optional<fs::path> ImageIndex::find(std::string name, const fs::path& annotation) const {
  std::ranges::replace(name, '\\', '/');
  name = lowercase(name);
  const fs::path wanted = name;
  const auto [first, last] =
      by_stem_.equal_range(has_image_extension(wanted) ? wanted.stem() : wanted.filename());
  if (first == last) return std::nullopt;
  const auto closeness = [&](const auto& entry) {
    const std::string& path = entry.second.native();
    const std::string lower = lowercase(path);
    // Segmentation masks share their images' names.
    const bool mirrors =
        entry.second.parent_path().filename() == annotation.parent_path().filename();
    return std::tuple(lower.ends_with("/" + name), mirrors, !lower.contains("segmentation"),
                      split_named_in(entry.second.parent_path()) == split_named_in(annotation),
                      std::ranges::mismatch(path, annotation.native()).in1 - path.begin());
  };
  return std::ranges::max_element(first, last, {}, closeness)->second;
}

}  // namespace reprise::data
