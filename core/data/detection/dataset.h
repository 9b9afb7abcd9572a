#pragma once

#include <ATen/core/Tensor.h>

#include <filesystem>

#include "run/detection.h"

namespace reprise::data {

struct Dataset {
  std::string format;
  std::vector<std::string> classes;
  /// "train" and "val" are never empty. "test" may be there too.
  std::map<std::string, std::vector<run::Picture>> splits;
  /// What was mended or left out, in sentences.
  std::vector<std::string> problems;
  /// Set if the source has one split alone, which "train" and "val" then share.
  bool had_one_split = false;
};

/// Reads the labels of a YOLO, COCO or Pascal VOC dataset from its folder, its zip or its main
/// file, or those of "builtin:shapes". Throws InputError.
Dataset open_dataset(const std::string& source, const run::OnProgress& progress = {});

/// Also decodes every image, to name the damaged ones.
run::DatasetSummary summarize(const Dataset& dataset, const run::OnProgress& progress = {});

/// Its pixels, upright. Throws InputError if they are damaged or do not fit the labels.
at::Tensor read_picture(const run::Picture& picture);

/// An image, or all those in a folder and below it. Throws InputError if there is none.
std::vector<run::Picture> list_pictures(const std::filesystem::path& path);

}  // namespace reprise::data
