#include <nlohmann/json.hpp>
#include <simdjson.h>

#include "base/error.h"
#include "base/files.h"
#include "base/text.h"
#include "data/detection/formats.h"
#include "data/image.h"

namespace reprise::data {
namespace {

using JsonElement = simdjson::dom::element;

/// Tools write ids as numbers or as text.
std::string id_text(JsonElement id) {
  return id.is_string() ? std::string(id) : simdjson::minify(id);
}

double number_in(JsonElement value) {
  return value.is_string() ? std::stod(std::string(value)) : static_cast<double>(value);
}

class CocoFile {
 public:
  CocoFile(fs::path file, DatasetBuilder& builder) : file_(std::move(file)), builder_(builder) {}

  void read(const std::string& split_name, const ImageIndex& index) {
    try {
      simdjson::dom::parser parser;
      const JsonElement root = parser.parse(simdjson::padded_string(read_text(file_)));
      read_categories(root);
      std::vector<run::Picture>& pictures = builder_.dataset.splits[split_name];
      for_each_in(root, "images", [&](JsonElement image) {
        images_[id_text(image["id"])] = pictures.size();
        pictures.push_back(picture_of(image, index));
      });
      for_each_in(root, "annotations", [&](JsonElement annotation) { add(annotation, pictures); });
    } catch (const simdjson::simdjson_error& error) {
      throw InputError("{}: {}", place(), list_.empty() ? syntax_error() : cause_of(error));
    } catch (const std::logic_error&) {
      throw InputError("{}: a number is missing or written as other text", place());
    }
  }

 private:
  /// simdjson does not tell where.
  std::string syntax_error() const {
    try {
      std::ignore = nlohmann::json::parse(read_text(file_), [](auto&&...) { return false; });
    } catch (const nlohmann::json::exception& error) {
      const std::string_view message = error.what();
      return fmt::format("not valid JSON: {:.200}", message.substr(message.find("] ") + 2));
    }
    return "not valid JSON";
  }

  std::string cause_of(const simdjson::simdjson_error& error) const {
    const char* keys = list_ == "images"       ? "id and file_name"
                       : list_ == "categories" ? "id and name"
                                               : "image_id, category_id and a bbox of numbers";
    return fmt::format("{}; it needs {}",
                       error.error() == simdjson::NO_SUCH_FIELD ? "a key is missing"
                                                                : "a value is of the wrong kind",
                       keys);
  }

  std::string place() const {
    return list_.empty() ? file_.string()
                         : fmt::format("{}: {}[{}]", file_.string(), list_, entry_);
  }

  void for_each_in(JsonElement root, const std::string& list,
                   const std::function<void(JsonElement)>& visit) {
    list_ = list;
    entry_ = 0;
    for (const JsonElement entry : root[list]) {
      visit(entry);
      ++entry_;
    }
  }

  /// By name, since the files of one dataset may number them differently.
  void read_categories(JsonElement root) {
    std::multimap<std::pair<size_t, std::string>, std::string> by_id;
    for_each_in(root, "categories", [&](JsonElement category) {
      const std::string id = id_text(category["id"]);
      by_id.emplace(std::pair(id.size(), id), id_text(category["name"]));
    });
    std::vector<std::string>& classes = builder_.dataset.classes;
    for (const auto& [id, name] : by_id) {
      labels_[id.second] = static_cast<int32_t>(std::ranges::find(classes, name) - classes.begin());
      if (labels_[id.second] == std::ssize(classes)) classes.push_back(name);
    }
  }

  run::Picture picture_of(JsonElement image, const ImageIndex& index) const {
    const std::string name(image["file_name"]);
    const std::optional<fs::path> found = index.find(name, file_);
    if (!found)
      throw InputError("{}: the image {} is nowhere in the dataset's folder", place(), name);
    const auto size = [&](const char* key) {
      return image[key].is_number() ? static_cast<int32_t>(std::clamp<double>(image[key], 0, 1e6))
                                    : 0;
    };
    if (size("width") > 0 && size("height") > 0) return {*found, size("width"), size("height")};
    const at::Tensor pixels = read_image(*found);
    return {*found, static_cast<int32_t>(pixels.size(1)), static_cast<int32_t>(pixels.size(0))};
  }

  void add(JsonElement annotation, std::vector<run::Picture>& pictures) {
    const auto known = [&](const auto& table, const char* key) {
      const std::string id = id_text(annotation[key]);
      if (!table.contains(id)) throw InputError("{}: {} {} is not in the file", place(), key, id);
      return table.at(id);
    };
    run::Picture& picture = pictures[known(images_, "image_id")];
    std::vector<double> box;
    for (const JsonElement number : annotation["bbox"]) box.push_back(number_in(number));
    if (box.size() != 4)
      throw InputError("{}: bbox has {} numbers, not x, y, width and height", place(), box.size());
    JsonElement crowd;
    const bool is_crowd = annotation["iscrowd"].get(crowd) == simdjson::SUCCESS &&
                          (id_text(crowd) == "1" || id_text(crowd) == "true");
    builder_.add_box(
        picture, known(labels_, "category_id"),
        {box[0] / picture.width, box[1] / picture.height, (box[0] + box[2]) / picture.width,
         (box[1] + box[3]) / picture.height},
        [this] { return place(); }, is_crowd);
  }

  fs::path file_;
  DatasetBuilder& builder_;
  std::string list_;
  size_t entry_ = 0;
  std::unordered_map<std::string, int32_t> labels_;
  std::unordered_map<std::string, size_t> images_;
};

}  // namespace

bool is_coco_file(const fs::path& file) {
  // These hold the same images again.
  if (file.filename().string().starts_with("person_keypoints")) return false;
  const MappedFile content(file);
  return std::ranges::all_of(std::array{"\"images\"", "\"annotations\"", "\"categories\""},
                             [&](const char* key) { return content.bytes().contains(key); });
}

void read_coco(const fs::path& root, const Files& annotations, const Files& files,
               DatasetBuilder& builder) {
  builder.dataset.format = "COCO";
  const ImageIndex index(files);
  for (const std::string split_name : {"train", "val", "test"}) {
    for (const fs::path& file : annotations) {
      if (split_named_in(file.lexically_relative(root)) == split_name)
        CocoFile(file, builder).read(split_name, index);
    }
  }
}

}  // namespace reprise::data
