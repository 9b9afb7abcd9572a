#include <fmt/format.h>
#include <yaml-cpp/yaml.h>

#include <charconv>
#include <cmath>

#include "base/error.h"
#include "base/text.h"
#include "data/detection/formats.h"
#include "data/image.h"

namespace reprise::data {
namespace {

constexpr int most_unnamed_classes = 10'000;

std::vector<double> numbers_of_row(const std::string& row,
                                   const std::function<std::string()>& place) {
  std::vector<std::string> words = split(row, " \t;");
  if (words.size() == 1) words = split(row, ",");
  std::vector<double> numbers;
  for (std::string& word : words) {
    if (word.ends_with(',')) word.pop_back();
    std::ranges::replace(word, ',', '.');
    const char* end = word.data() + word.size();
    if (word.empty() || std::from_chars(word.data(), end, numbers.emplace_back(NAN)).ptr != end) {
      throw InputError("{}: '{:.40}' is not a number", place(), word);
    }
    if (!std::isfinite(numbers.back()))
      throw InputError("{}: '{:.40}' is not a finite number", place(), word);
  }
  return numbers;
}

std::array<double, 4> edges_of_row(const std::vector<double>& row,
                                   const std::function<std::string()>& place) {
  if (row.size() == 5)
    return {row[1] - row[3] / 2, row[2] - row[4] / 2, row[1] + row[3] / 2, row[2] + row[4] / 2};
  if (row.size() < 7 || row.size() % 2 == 0) {
    throw InputError(
        "{}: has {} numbers; a row is a class and then cx cy w h, or the points of a polygon",
        place(), row.size());
  }
  std::array edges = {row[1], row[2], row[1], row[2]};
  for (size_t at = 1; at < row.size(); ++at) {
    const size_t axis = (at - 1) % 2;
    edges[axis] = std::min(edges[axis], row[at]);
    edges[axis + 2] = std::max(edges[axis + 2], row[at]);
  }
  return edges;
}

class YoloReader {
 public:
  YoloReader(DatasetBuilder& builder, std::vector<std::string> classes)
      : builder_(builder), has_names_(!classes.empty()) {
    builder.dataset.format = "YOLO";
    builder.dataset.classes = std::move(classes);
  }

  void add_image(const std::string& split_name, const fs::path& image) {
    run::Picture& picture = builder_.dataset.splits[split_name].emplace_back(run::Picture{image});
    const std::optional<fs::path> labels = labels_of(image);
    if (!labels)
      return builder_.count("Images without a label file, taken as background",
                            [&] { return image.string(); });
    std::string text = read_text(*labels);
    // Old Macs end lines with a carriage return alone.
    if (!text.contains('\n')) std::ranges::replace(text, '\r', '\n');
    std::istringstream lines(text);
    int number = 0;
    for (std::string row; ++number, std::getline(lines, row);) {
      if (trimmed(row).empty()) continue;
      const auto place = [&] { return fmt::format("{}:{}", labels->string(), number); };
      std::vector<double> numbers = numbers_of_row(row, place);
      if (has_keypoints && numbers.size() > 5) numbers.resize(5);
      const std::array<double, 4> edges = edges_of_row(numbers, place);
      builder_.add_box(picture, class_of(numbers[0], place), edges, place);
    }
  }

  FileFinder finder;
  bool has_keypoints = false;  ///< They follow the box in each row.

 private:
  std::optional<fs::path> labels_of(const fs::path& image) {
    const std::string beside = fs::path(image).replace_extension(".txt");
    const size_t folder = lowercase(beside).rfind("/images/");
    if (folder != std::string::npos) {
      if (auto found = finder.find(std::string(beside).replace(folder, 8, "/labels/")))
        return found;
    }
    return finder.find(beside);
  }

  int32_t class_of(double id, const std::function<std::string()>& place) {
    std::vector<std::string>& classes = builder_.dataset.classes;
    const size_t count = has_names_ ? classes.size() : most_unnamed_classes;
    if (id < 0 || id >= static_cast<double>(count) || id != std::floor(id)) {
      throw InputError("{}: class {} is not one of 0 to {}", place(), id, count - 1);
    }
    classes.resize(std::max(classes.size(), static_cast<size_t>(id) + 1));
    return static_cast<int32_t>(id);
  }

  DatasetBuilder& builder_;
  bool has_names_;
};

/// Where a path in data.yaml may be on this machine, the likeliest first.
Files places_for(std::string entry, const Files& bases) {
  std::ranges::replace(entry, '\\', '/');
  Files places;
  const auto add = [&](const fs::path& tail) {
    for (const fs::path& base : bases) {
      for (const auto& [from, to] : {std::pair("val", "val"), {"val", "valid"}, {"valid", "val"}}) {
        fs::path place = base;
        for (const fs::path& part : tail) place /= part == from ? to : part;
        if (!std::ranges::contains(places, place.lexically_normal()))
          places.push_back(place.lexically_normal());
      }
    }
  };
  // Roboflow writes ../train/images for a folder that lies beside the file.
  if (entry.starts_with("../")) add(entry.substr(3));
  add(entry);
  // A path from another machine still ends in the dataset's own folders. The last one alone could
  // be that of all splits together.
  for (size_t slash = entry.find('/'); slash != std::string::npos;
       slash = entry.find('/', slash + 1)) {
    const std::string tail = entry.substr(slash + 1);
    if (!tail.empty() && !lowercase(tail + "/").starts_with("images//") &&
        lowercase(tail) != "images")
      add(tail);
  }
  return places;
}

fs::path locate(FileFinder& finder, const std::string& entry, const Files& bases,
                const std::string& what) {
  std::vector<std::string> tried;
  for (const fs::path& place : places_for(entry, bases)) {
    if (const std::optional<fs::path> found = finder.find(place)) return *found;
    tried.push_back(place);
  }
  throw InputError("{}: '{}' was not found; tried {}", what, entry, fmt::join(tried, ", "));
}

std::vector<std::string> class_names_in(const YAML::Node& root, const fs::path& file) {
  const YAML::Node names = root["names"];
  std::vector<std::string> classes;
  if (names && names.IsSequence()) classes = names.as<std::vector<std::string>>();
  if (names && names.IsMap()) {
    for (const auto& [index, name] : names.as<std::map<uint16_t, std::string>>()) {
      classes.resize(index + 1);
      classes[index] = name;
    }
  }
  const size_t stated =
      root["nc"] && !root["nc"].IsNull() ? root["nc"].as<uint16_t>() : classes.size();
  if (!classes.empty() && stated != classes.size()) {
    throw InputError("{}:{}: nc is {}, but there are {} names", file.string(),
                     root["nc"].Mark().line + 1, stated, classes.size());
  }
  classes.resize(stated);
  return classes;
}

/// labelImg writes one list in each folder, and extends it as classes are added.
std::vector<std::string> listed_classes(const Files& files) {
  std::vector<std::string> classes;
  fs::path source;
  for (const fs::path& file : files) {
    const fs::path name = lowercase(file.filename().string());
    if (name != "classes.txt" && name.extension() != ".names" && name.extension() != ".labels")
      continue;
    std::vector<std::string> listed = split(read_text(file), "\r\n");
    const auto [ours, theirs] = std::ranges::mismatch(classes, listed);
    if (ours != classes.end() && theirs != listed.end()) {
      throw InputError("{}: has '{}' where {} has '{}', so their labels do not agree",
                       file.string(), *theirs, source.string(), *ours);
    }
    if (theirs == listed.end()) continue;
    classes = std::move(listed);
    source = file;
  }
  return classes;
}

void read_yaml_splits(const YAML::Node& root, const fs::path& file, YoloReader& reader,
                      DatasetBuilder& builder) {
  Files bases = {file.parent_path()};
  if (root["path"] && root["path"].IsScalar())
    bases.insert(bases.begin(), file.parent_path() / root["path"].Scalar());
  for (const auto& member : root) {
    const std::string key = lowercase(member.first.Scalar());
    const std::string split_name = split_named_in(key);
    if (!key.starts_with(split_name) || key.contains('_') || member.second.IsNull()) continue;
    const std::string what =
        fmt::format("{}:{}: {}", file.string(), member.first.Mark().line + 1, key);
    for (const std::string& entry : member.second.IsSequence()
                                        ? member.second.as<std::vector<std::string>>()
                                        : std::vector{member.second.as<std::string>()}) {
      if (entry.empty()) continue;
      fs::path found;
      try {
        found = locate(reader.finder, entry, bases, what);
      } catch (const InputError& missing) {
        // Exports name splits that they do not hold.
        if (split_name == "train") throw;
        builder.dataset.problems.push_back(std::string(missing.what()) + ".");
        continue;
      }
      if (is_directory(found)) {
        for (const run::Picture& picture : list_pictures(found))
          reader.add_image(split_name, picture.file);
        continue;
      }
      for (const std::string& line : split(read_text(found), "\r\n")) {
        reader.add_image(split_name,
                         locate(reader.finder, line, {found.parent_path(), bases.front()}, found));
      }
    }
  }
}

}  // namespace

bool is_yolo_yaml(const fs::path& file) {
  const std::string text = lowercase(read_text(file));
  try {
    const YAML::Node root = YAML::Load(text);
    return root.IsMap() && root["train"].IsDefined();
  } catch (const YAML::Exception&) {
    // A damaged one has to be reported, and other tools' files must not be.
    return ("\n" + text).contains("\ntrain:") || lowercase(file.stem().string()) == "data";
  }
}

void read_yolo_yaml(const fs::path& file, DatasetBuilder& builder) {
  try {
    const YAML::Node root = YAML::Load(read_text(file));
    if (!root.IsMap())
      throw InputError("{}: a data.yaml has lines such as 'train: images/train'", file.string());
    YoloReader reader(builder, class_names_in(root, file));
    reader.has_keypoints = root["kpt_shape"].IsDefined();
    read_yaml_splits(root, file, reader, builder);
  } catch (const YAML::Exception& error) {
    throw InputError("{}:{}: {}", file.string(), error.mark.line + 1, error.msg);
  }
}

void read_yolo_folder(const fs::path& root, const Files& files, DatasetBuilder& builder) {
  YoloReader reader(builder, listed_classes(files));
  for (const fs::path& file : files) {
    if (has_image_extension(file))
      reader.add_image(split_named_in(file.parent_path().lexically_relative(root)), file);
  }
}

}  // namespace reprise::data
