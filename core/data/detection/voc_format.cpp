#include <pugixml.hpp>

#include <charconv>
#include <cmath>
#include <set>

#include "base/error.h"
#include "base/text.h"
#include "data/detection/formats.h"
#include "data/image.h"

namespace reprise::data {
namespace {

/// Not pugixml's own conversion, which follows the locale.
double number_at(pugi::xml_node node, const char* name) {
  std::string text(trimmed(node.child_value(name)));
  std::ranges::replace(text, ',', '.');
  double value = NAN;
  std::from_chars(text.data(), text.data() + text.size(), value);
  return value;
}

/// The split of each annotation by its name, from ImageSets/Main.
std::map<std::string, std::string> listed_splits(const Files& files) {
  std::map<std::string, std::string> splits;
  for (const std::string list :
       {"test", "default", "trainval", "train", "training", "val", "valid", "validation"}) {
    for (const fs::path& file : files) {
      if (!lowercase(file.string()).ends_with("/main/" + list + ".txt")) continue;
      for (const std::string& name : split(read_text(file), "\r\n"))
        splits[lowercase(name)] = split_named_in(list);
    }
  }
  return splits;
}

void count_unused_images(const Files& files, DatasetBuilder& builder) {
  std::set<std::string> used;
  for (const auto& [name, pictures] : builder.dataset.splits) {
    for (const run::Picture& picture : pictures) used.insert(picture.file);
  }
  for (const fs::path& file : files) {
    if (!has_image_extension(file) || used.contains(file)) continue;
    builder.count("Images without an annotation, left out", [&] { return file.string(); });
  }
}

void sort_classes(Dataset& dataset) {
  const std::vector<std::string> as_met = dataset.classes;
  std::ranges::sort(dataset.classes);
  for (auto& [name, pictures] : dataset.splits) {
    for (run::Picture& picture : pictures) {
      for (run::Box& box : picture.truth) {
        box.label = static_cast<int32_t>(
            std::ranges::lower_bound(dataset.classes, as_met[box.label]) - dataset.classes.begin());
      }
    }
  }
}

std::optional<run::Picture> read_annotation(const fs::path& file, const ImageIndex& index,
                                            DatasetBuilder& builder) {
  const std::string text = read_text(file);
  const auto place_at = [&](ptrdiff_t offset) {
    const std::string_view before =
        std::string_view(text).substr(0, std::max<ptrdiff_t>(offset, 0));
    return fmt::format("{}:{}", file.string(), 1 + std::ranges::count(before, '\n'));
  };
  pugi::xml_document document;
  const pugi::xml_parse_result parsed = document.load_buffer(text.data(), text.size());
  if (!parsed)
    throw InputError("{}: not valid XML: {}", place_at(parsed.offset), parsed.description());
  const pugi::xml_node root = document.child("annotation");
  if (document.child("annotations").child("image")) {
    throw InputError(
        "{}: this is CVAT's own format; export the dataset as COCO, YOLO or Pascal VOC",
        file.string());
  }
  if (!root) return std::nullopt;

  // Renaming a pair of files leaves the old name inside.
  std::optional<fs::path> image = index.find(file.stem(), file);
  if (!image) image = index.find(std::string(trimmed(root.child_value("filename"))), file);
  if (!image) throw InputError("{}: its image is nowhere in the dataset's folder", file.string());
  double width = number_at(root.child("size"), "width");
  double height = number_at(root.child("size"), "height");
  const bool has_size = width >= 1 && height >= 1 && width * height < 1e9;
  if (!has_size) {
    const at::Tensor pixels = read_image(*image);
    width = static_cast<double>(pixels.size(1));
    height = static_cast<double>(pixels.size(0));
  }
  run::Picture picture{*image, static_cast<int32_t>(width), static_cast<int32_t>(height)};
  std::vector<std::string>& classes = builder.dataset.classes;
  for (const pugi::xml_node object : root.children("object")) {
    const std::string name(trimmed(object.child_value("name")));
    const auto label = static_cast<int32_t>(std::ranges::find(classes, name) - classes.begin());
    if (label == std::ssize(classes)) classes.push_back(name);
    const pugi::xml_node box = object.child("bndbox");
    builder.add_box(picture, label,
                    {number_at(box, "xmin") / width, number_at(box, "ymin") / height,
                     number_at(box, "xmax") / width, number_at(box, "ymax") / height},
                    [&] { return place_at(object.offset_debug()); });
  }
  return picture;
}

}  // namespace

void read_voc(const fs::path& root, const Files& files, DatasetBuilder& builder) {
  builder.dataset.format = "Pascal VOC";
  const ImageIndex index(files);
  const std::map<std::string, std::string> listed = listed_splits(files);
  for (const fs::path& file : with_extension(files, ".xml")) {
    const std::string path = lowercase(fs::path(file).replace_extension().string());
    constexpr std::string_view folder = "/annotations/";
    const size_t below = path.rfind(folder);
    auto entry =
        below == std::string::npos ? listed.end() : listed.find(path.substr(below + folder.size()));
    if (entry == listed.end()) entry = listed.find(fs::path(path).filename());
    if (!listed.empty() && entry == listed.end()) {
      builder.count("Annotations in no list of ImageSets, left out", [&] { return file.string(); });
    } else if (std::optional<run::Picture> picture = read_annotation(file, index, builder)) {
      const std::string name = listed.empty()
                                   ? split_named_in(file.parent_path().lexically_relative(root))
                                   : entry->second;
      builder.dataset.splits[name].push_back(std::move(*picture));
    }
  }
  count_unused_images(files, builder);
  sort_classes(builder.dataset);
}

}  // namespace reprise::data
