#include "data/image_classes.h"

#include <ATen/ops/_upsample_bilinear2d_aa.h>

#include "base/error.h"
#include "base/text.h"
#include "data/detection/image_store.h"
#include "data/image.h"
#include "data/parallel.h"

namespace reprise::data {
namespace {

std::vector<std::string> folder_names_in(const std::filesystem::path& folder) {
  std::vector<std::string> names;
  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    if (entry.is_directory() && !is_hidden_entry(entry)) names.push_back(entry.path().filename());
  }
  std::ranges::sort(names);
  return names;
}

void add_class_images(ImageClasses& set, const std::filesystem::path& split) {
  for (const std::string& name : folder_names_in(split)) {
    const auto known = std::ranges::find(set.names, name);
    if (known == set.names.end()) {
      throw InputError("{}: the training images have no class '{}'{}", split.string(), name,
                       suggestion(name, set.names));
    }
    const auto first = std::ssize(set.files);
    for (const auto& entry : std::filesystem::recursive_directory_iterator(split / name)) {
      if (has_image_extension(entry) && !is_hidden_entry(entry)) set.files.push_back(entry);
    }
    std::sort(set.files.begin() + first, set.files.end());
    set.labels.resize(set.files.size(), known - set.names.begin());
  }
}

at::Tensor middle_filling(const at::Tensor& image, int64_t height, int64_t width) {
  const int64_t rows = std::clamp<int64_t>(image.size(1) * height / width, 1, image.size(0));
  const int64_t columns = std::clamp<int64_t>(image.size(0) * width / height, 1, image.size(1));
  const at::Tensor middle = image.narrow(0, (image.size(0) - rows) / 2, rows)
                                .narrow(1, (image.size(1) - columns) / 2, columns)
                                .contiguous();
  return at::_upsample_bilinear2d_aa(middle.unsqueeze(0).permute({0, 3, 1, 2}), {height, width},
                                     false)[0]
      .permute({1, 2, 0});
}

}  // namespace

ImageClasses::ImageClasses(const std::filesystem::path& folder) try {
  std::filesystem::path training = folder;
  std::filesystem::path validation;
  for (const std::string& name : folder_names_in(folder)) {
    const std::string word = lowercase(name);
    // A class may be called train too, but has no folders in it.
    if (folder_names_in(folder / name).empty()) continue;
    if (word == "train" || word == "training") training = folder / name;
    if (word == "val" || word == "valid" || word == "validation") validation = folder / name;
  }
  names = folder_names_in(training);
  add_class_images(*this, training);
  if (files.empty()) {
    throw InputError("{}: has no images by class; put them in one folder each, as in cats/1.jpg",
                     training.string());
  }
  const auto training_count = std::ssize(files);
  if (training != folder && !validation.empty()) add_class_images(*this, validation);
  validation_count = std::ssize(files) - training_count;
} catch (const std::filesystem::filesystem_error& error) {
  throw InputError("{}: cannot be listed: {}", folder.string(), error.code().message());
}

at::Tensor ImageClasses::decode(int64_t height, int64_t width,
                                const run::OnProgress& progress) const {
  const at::Tensor pixels =
      room_for_pixels(std::ssize(files) * height * width * 3).view({-1, height, width, 3});
  for_each_in_parallel(
      std::ssize(files),
      [&](int64_t index) {
        pixels[index].copy_(middle_filling(read_image(files[index]), height, width));
      },
      "Decoding images", progress);
  return pixels;
}

}  // namespace reprise::data
