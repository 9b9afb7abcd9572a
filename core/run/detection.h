#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

/// Plain data about images and boxes, for the engine and the front ends.
namespace reprise::run {

/// Told what is being done and how far it is, from any one thread at a time. Throws to cancel.
using OnProgress = std::function<void(std::string_view what, double share)>;

/// Its edges are shares of the upright image's width and height.
struct Box {
  int32_t label = 0;
  float left = 0, top = 0, right = 0, bottom = 0;
  float score = 1;
  bool crowd = false;  ///< A region of many objects: not trained on, and no fault to miss or find.

  float area() const { return (right - left) * (bottom - top); }
};

struct Picture {
  std::string file;
  int32_t width = 0;  ///< Upright; 0 where it is not known yet.
  int32_t height = 0;
  std::vector<Box> truth;
  std::vector<Box> found;  ///< The surest first.
};

struct DatasetSummary {
  struct Split {
    int64_t images = 0;
    int64_t boxes = 0;
  };

  std::string format;
  std::vector<std::string> classes;
  std::map<std::string, Split> splits;
  std::vector<std::string> problems;
  std::vector<Picture> samples;
};

inline constexpr double prediction_overlap = 0.45;

struct DetectRequest {
  std::string weights;  ///< A run folder, or a safetensors or LibreYOLO file.
  std::string images;   ///< To predict: an image or a folder of them.
  std::string data;     ///< To evaluate, without `images`: a dataset; by default the run's own.
  std::string split = "val";
  std::string device = "auto";
  int64_t image_size = 0;  ///< 0 for the size that was trained on.
  double confidence = 0.001;
  double overlap = 0.6;  ///< Above it, the less sure of two boxes of one class is dropped.
  std::string drawings;  ///< A folder for predictions.json and the drawn images, if wanted.
};

struct Detections {
  std::vector<std::string> classes;
  std::vector<Picture> pictures;  ///< After an evaluation, the worst first.
  std::map<std::string, double> metrics;
};

std::string to_json(const DatasetSummary& dataset);
std::string metrics_json(const Detections& detections);
/// In pixels of the upright images.
std::string boxes_json(const Detections& detections);

}  // namespace reprise::run
