#include <fmt/format.h>

#include "base/error.h"
#include "base/text.h"
#include "commands.h"
#include "progress.h"
#include "run/engine.h"
#include "run/report.h"
#include "table.h"

namespace reprise::cli {
namespace {

void describe_data(const std::string& path, bool as_json) {
  const run::DatasetSummary dataset = run::installed_engine()->describe_data(path, ProgressLine());
  if (as_json) return fmt::print("{}\n", to_json(dataset));
  for (const std::string& line : describe(dataset)) fmt::print("{}\n", printable(line));
  for (const std::string& problem : dataset.problems) fmt::print("{}\n", printable(problem));
}

void evaluate(const run::DetectRequest& request, bool as_json) {
  const run::Detections result = run::installed_engine()->detect(request, ProgressLine());
  if (as_json) return fmt::print("{}\n", metrics_json(result));
  fmt::print("{} images: {}\n\n", result.pictures.size(), run::describe(result.metrics));
  print_table(run::class_table(result.metrics), "<>");
}

void predict(const run::DetectRequest& request, bool as_json) {
  if (request.images.empty()) throw InputError("no images are given");
  const run::Detections result = run::installed_engine()->detect(request, ProgressLine());
  if (as_json) return fmt::print("{}\n", boxes_json(result));
  for (const run::Picture& picture : result.pictures) {
    std::map<std::string, int> counts;
    for (const run::Box& box : picture.found) ++counts[result.classes[box.label]];
    std::string line = picture.file + ":";
    for (const auto& [name, count] : counts) line += fmt::format(" {} {},", count, name);
    fmt::print("{}\n",
               printable(counts.empty() ? line + " nothing" : line.substr(0, line.size() - 1)));
  }
}

using Detect = void (*)(const run::DetectRequest&, bool as_json);

std::pair<CLI::App*, run::DetectRequest*> add_detect_command(CLI::App& app, const char* name,
                                                             const char* help,
                                                             const run::DetectRequest& defaults,
                                                             Detect act) {
  CLI::App* command = app.add_subcommand(name, help);
  auto request = std::make_shared<run::DetectRequest>(defaults);
  command
      ->add_option("weights", request->weights, "A run folder, or a safetensors or LibreYOLO file.")
      ->required();
  command->add_option("--confidence", request->confidence, "Less sure boxes are dropped.")
      ->check(CLI::Range(0.0, 1.0))
      ->capture_default_str();
  command->add_option("--iou", request->overlap, "The overlap above which boxes are merged.")
      ->check(CLI::Range(0.0, 1.0))
      ->capture_default_str();
  command->add_option("--image-size", request->image_size, "By default that of the training.");
  command->add_option("--device", request->device, "auto, cpu, cuda or cuda:N.");
  const CLI::Option* json = command->add_flag("--json")->description("Prints JSON.");
  command->callback([=] { act(*request, json->as<bool>()); });
  return {command, request.get()};
}

}  // namespace

void add_detection_commands(CLI::App& app) {
  CLI::App* data = app.add_subcommand("data", "Shows a dataset's classes, counts and problems.");
  const CLI::Option* path =
      data->add_option("path")->description("A YOLO, COCO or VOC dataset.")->required();
  const CLI::Option* json = data->add_flag("--json")->description("Prints JSON.");
  data->callback([=] { describe_data(path->as<std::string>(), json->as<bool>()); });

  const auto [eval, to_evaluate] =
      add_detect_command(app, "eval", "Measures a detector's mAP.", {}, evaluate);
  eval->add_option("--data", to_evaluate->data, "A dataset; by default the run's own.");
  eval->add_option("--split", to_evaluate->split, "train, val or test.")->capture_default_str();

  const auto [finding, to_predict] =
      add_detect_command(app, "predict", "Finds objects in images.",
                         {.confidence = 0.25, .overlap = run::prediction_overlap}, predict);
  finding->add_option("images", to_predict->images, "An image or a folder.")->required();
  finding->add_option("--out", to_predict->drawings,
                      "A folder for predictions.json and the drawn images.");
}

}  // namespace reprise::cli
