#include "train/inference.h"

#include <ATen/core/grad_mode.h>

#include <charconv>

#include "base/error.h"
#include "base/files.h"
#include "base/text.h"
#include "data/detection/dataset.h"
#include "data/detection/drawing.h"
#include "data/detection/scoring.h"
#include "data/parallel.h"
#include "data/weights.h"
#include "models/detection/finder.h"
#include "models/exported/state.h"
#include "run/config_file.h"
#include "run/run_folder.h"
#include "train/checkpoints.h"

namespace reprise::train {
namespace {

/// Pictures are decoded this many at a time, so that any number fits the memory.
constexpr size_t pictures_at_once = 256;

data::TensorFile read_detector(const std::string& source) {
  data::TensorFile weights = data::read_weights(source);
  for (const char* key : {"model", "classes", "image_size"}) {
    if (!weights.metadata.contains(key))
      throw InputError("{}: not the weights of a detector: it names no {}", source, key);
  }
  if (!models::find_model(weights.metadata["model"]).make_detector)
    throw InputError("{}: not the weights of a detector", source);
  return weights;
}

int64_t trained_size(const data::TensorFile& weights) {
  int64_t size = 0;
  const std::string_view digits = weights.metadata.at("image_size");
  std::from_chars(digits.begin(), digits.end(), size);
  return size;
}

/// Classes are matched by name, since another export of a dataset may number them differently.
std::vector<run::Picture> labelled_pictures(const run::DetectRequest& request,
                                            const std::vector<std::string>& classes,
                                            const run::OnProgress& progress) {
  const std::filesystem::path folder = request.weights;
  const std::string own_data =
      run::holds_run(folder) ? run::read_config(folder / run::config_name)["data"] : "";
  const std::string source = request.data.empty() ? own_data : request.data;
  data::Dataset dataset = data::open_dataset(source, progress);
  const std::string wanted =
      lowercase(request.split).starts_with("val") ? "val" : lowercase(request.split);
  std::error_code missing;
  const bool is_same_place = std::filesystem::equivalent(source, own_data, missing);
  if (dataset.had_one_split && source != own_data && !is_same_place) {
    // A set that was brought to be scored is scored whole.
    std::vector<run::Picture> all = std::move(dataset.splits["train"]);
    std::ranges::move(dataset.splits["val"], std::back_inserter(all));
    dataset.splits = {{wanted, std::move(all)}};
  }
  if (!dataset.splits.contains(wanted))
    throw InputError("{}: has no split '{}'", source, request.split);
  for (run::Picture& picture : dataset.splits[wanted]) {
    for (run::Box& box : picture.truth) {
      const std::string& name = dataset.classes[box.label];
      box.label = static_cast<int32_t>(std::ranges::find(classes, name) - classes.begin());
      if (box.label == std::ssize(classes))
        throw InputError("{}: the weights have no class '{}'{}", source, name,
                         suggestion(name, classes));
    }
  }
  return std::move(dataset.splits[wanted]);
}

void draw(const run::Detections& detections, const run::DetectRequest& request,
          const run::OnProgress& progress) {
  const bool has_folder = std::filesystem::is_directory(request.images);
  data::for_each_in_parallel(
      std::ssize(detections.pictures),
      [&](int64_t index) {
        const std::filesystem::path source = detections.pictures[index].file;
        std::filesystem::path name =
            has_folder ? source.lexically_relative(request.images) : source.filename();
        // Keeping the old extension parts a.png from a.jpg, and never overwrites a source.
        data::write_drawing(request.drawings / (name += ".boxes.jpg"), detections.pictures[index],
                            detections.classes);
      },
      "Drawing", progress);
  write_atomically(request.drawings + "/predictions.json", boxes_json(detections));
}

void put_worst_first(std::vector<run::Picture>& pictures) {
  std::multimap<int64_t, run::Picture, std::greater<>> ranked;
  for (run::Picture& picture : pictures) {
    const int64_t mistakes = data::count_mistakes(picture);
    ranked.emplace(mistakes, std::move(picture));
  }
  std::ranges::move(ranked | std::views::values, pictures.begin());
}

}  // namespace

run::Detections detect(const run::DetectRequest& request, const run::OnProgress& progress) {
  const data::TensorFile weights = read_detector(request.weights);
  run::Detections result{split(weights.metadata.at("classes"), "\n")};
  const bool evaluates = request.images.empty();
  result.pictures = evaluates ? labelled_pictures(request, result.classes, progress)
                              : data::list_pictures(request.images);
  std::erase_if(result.pictures, [&](const run::Picture& picture) {
    return picture.file.ends_with(".boxes.jpg") && picture.file != request.images;
  });

  const int64_t size = request.image_size > 0 ? request.image_size : trained_size(weights);
  const bool yields_gpu = request.device == "auto" && graph::find_gpu(0).in_use;
  const std::unique_ptr<graph::Device> device =
      graph::open_device(yields_gpu ? "cpu" : request.device);
  std::map<std::string, double> architecture;
  const auto detector = models::find_model(weights.metadata.at("model"))
                            .make_detector({std::ssize(result.classes), size, device->where(),
                                            architecture, &weights});
  Store store(detector->parameters(), *device, at::kFloat, {.optimizer = "sgd"});
  load_weights(store, weights, request.weights);

  const at::NoGradGuard no_gradients;
  const models::Repeat eagerly = [&](const std::string&, const graph::Function& function,
                                     const graph::Tree& inputs) {
    return function(
        inputs.transformed([&](const at::Tensor& tensor) { return tensor.to(device->where()); }));
  };
  const size_t at_once = device->where().is_cpu() ? 8 : pictures_at_once;
  for (size_t first = 0; first < result.pictures.size(); first += at_once) {
    if (progress)
      progress("Finding boxes",
               static_cast<double>(first) / static_cast<double>(result.pictures.size()));
    const std::span some = std::span(result.pictures)
                               .subspan(first, std::min(at_once, result.pictures.size() - first));
    models::find_boxes(*detector, data::ImageStore(some, size, {}, detector->habits().fit), some,
                       {8, request.confidence, request.overlap}, eagerly);
  }
  if (evaluates) {
    result.metrics = data::average_precisions(result.pictures, result.classes);
    put_worst_first(result.pictures);
  }
  if (!request.drawings.empty()) draw(result, request, progress);
  return result;
}

int64_t export_weights(const std::string& weights, const std::string& file) {
  if (models::exported::write_state_dict(weights, file)) return 0;
  const data::TensorFile content = read_detector(weights);
  if (std::filesystem::path(file).extension() != ".pt")
    throw InputError("{}: the name of an export ends in .pt", file);
  data::write_libreyolo(file, content);
  return trained_size(content);
}

}  // namespace reprise::train
