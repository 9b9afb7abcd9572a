#include "data/detection/dataset.h"

#include "base/error.h"
#include "base/text.h"
#include "data/detection/formats.h"
#include "data/image.h"
#include "data/parallel.h"

namespace reprise::data {
namespace {

std::optional<fs::path> main_yaml(const Files& files) {
  Files found = with_extension(files, ".yaml");
  found.append_range(with_extension(files, ".yml"));
  std::erase_if(found, std::not_fn(is_yolo_yaml));
  if (found.empty()) return std::nullopt;
  return std::ranges::min(found, {}, [](const fs::path& file) {
    return std::pair(std::distance(file.begin(), file.end()),
                     lowercase(file.stem().string()) != "data");
  });
}

void read_folder(const fs::path& root, DatasetBuilder& builder) {
  const Files files = files_below(root);
  if (const std::optional<fs::path> yaml = main_yaml(files)) return read_yolo_yaml(*yaml, builder);
  if (std::ranges::none_of(files, has_image_extension)) {
    throw InputError(
        "{}: holds no images and no data.yaml; give the folder that has images and labels",
        root.string());
  }
  Files annotations = with_extension(files, ".json");
  std::erase_if(annotations, std::not_fn(is_coco_file));
  if (!annotations.empty()) return read_coco(root, annotations, files, builder);
  if (with_extension(files, ".xml").size() > with_extension(files, ".txt").size() / 4)
    return read_voc(root, files, builder);
  read_yolo_folder(root, files, builder);
}

}  // namespace

Dataset open_dataset(const std::string& source, const run::OnProgress& progress) {
  if (source.empty())
    throw InputError("no data is set; give a dataset's folder or zip, or builtin:shapes");
  if (source.starts_with("builtin:") && source != "builtin:shapes")
    throw InputError("{}: the built-in images are builtin:shapes", source);
  const fs::path path = source == "builtin:shapes" ? generated_shapes() : fs::absolute(source);
  if (!exists(path)) throw InputError("{}: No such file or directory", source);
  const std::string extension = lowercase(path.extension().string());
  DatasetBuilder builder;
  if (is_directory(path) || extension == ".zip") {
    read_folder(is_directory(path) ? path : unpacked(path, progress), builder);
  } else if (extension == ".yaml" || extension == ".yml") {
    read_yolo_yaml(path, builder);
  } else if (extension == ".json") {
    const fs::path folder = path.parent_path();
    const bool lies_apart = lowercase(folder.filename().string()) == "annotations";
    read_coco(folder, {path}, files_below(lies_apart ? folder.parent_path() : folder), builder);
  } else {
    throw InputError("{}: a dataset is a folder, a zip, a data.yaml or a COCO JSON file", source);
  }
  return builder.finish(source);
}

run::DatasetSummary summarize(const Dataset& dataset, const run::OnProgress& progress) {
  constexpr size_t sample_count = 8;
  run::DatasetSummary summary{dataset.format, dataset.classes, {}, dataset.problems};
  std::vector<const run::Picture*> all;
  for (const auto& [name, pictures] : dataset.splits) {
    for (const run::Picture& picture : pictures) {
      ++summary.splits[name].images;
      summary.splits[name].boxes += std::ssize(picture.truth);
      all.push_back(&picture);
    }
  }
  std::vector<std::string> faults(all.size());
  for_each_in_parallel(
      std::ssize(all),
      [&](int64_t index) {
        try {
          read_picture(*all[index]);
        } catch (const InputError& error) {
          faults[index] = error.what() + std::string(".");
        }
      },
      "Reading images", progress);
  std::ranges::copy_if(faults, std::back_inserter(summary.problems),
                       std::not_fn(&std::string::empty));
  const std::vector<run::Picture>& training = dataset.splits.at("train");
  const size_t count = std::min(sample_count, training.size());
  for (size_t index = 0; index < count; ++index)
    summary.samples.push_back(training[index * training.size() / count]);
  return summary;
}

at::Tensor read_picture(const run::Picture& picture) {
  at::Tensor image = read_image(picture.file);
  const auto slant = [](int64_t width, int64_t height) {
    return (width > height) - (width < height);
  };
  if (slant(picture.width, picture.height) * slant(image.size(1), image.size(0)) < 0) {
    throw InputError(
        "{}: upright it has {} × {} pixels, but its labels are for {} × {}; they were drawn "
        "without its EXIF rotation",
        picture.file, image.size(1), image.size(0), picture.width, picture.height);
  }
  return image;
}

std::vector<run::Picture> list_pictures(const fs::path& path) {
  std::vector<run::Picture> pictures;
  if (!is_directory(path)) return {{path}};
  for (const fs::path& file : files_below(path)) {
    if (has_image_extension(file)) pictures.push_back({file});
  }
  if (pictures.empty()) throw InputError("{}: holds no images", path.string());
  return pictures;
}

}  // namespace reprise::data
