#include "run/detection.h"

#include <cmath>

#include "run/json_forms.h"

namespace reprise::run {

std::string to_json(const DatasetSummary& dataset) {
  nlohmann::json splits;
  for (const auto& [name, counts] : dataset.splits)
    splits[name] = {{"images", counts.images}, {"boxes", counts.boxes}};
  return dumped({{"format", dataset.format},
                 {"classes", dataset.classes},
                 {"splits", splits},
                 {"problems", dataset.problems}});
}

std::string metrics_json(const Detections& detections) {
  return dumped({{"images", detections.pictures.size()}, {"metrics", detections.metrics}});
}

std::string boxes_json(const Detections& detections) {
  nlohmann::json pictures = nlohmann::json::array();
  for (const Picture& picture : detections.pictures) {
    nlohmann::json boxes = nlohmann::json::array();
    const auto pixels = [](double share, int32_t size) {
      return std::round(share * size * 1000) / 1000;
    };
    for (const Box& box : picture.found) {
      boxes.push_back({{"class", box.label},
                       {"name", detections.classes[box.label]},
                       {"score", box.score},
                       {"xyxy",
                        {pixels(box.left, picture.width), pixels(box.top, picture.height),
                         pixels(box.right, picture.width), pixels(box.bottom, picture.height)}}});
    }
    pictures.push_back({{"file", picture.file},
                        {"width", picture.width},
                        {"height", picture.height},
                        {"boxes", boxes}});
  }
  return dumped(pictures);
}

}  // namespace reprise::run
