#pragma once

#include "data/safetensors.h"
#include "graph/tree.h"
#include "models/parameter.h"
#include "run/detection.h"

namespace reprise::models {

/// A network that finds boxes. Images are [batch, 3, side, side], from 0 to 1.
class Detector {
 public:
  virtual ~Detector() = default;

  virtual Parameters& parameters() = 0;
  /// About how many values a training step keeps for each pixel of its batch.
  virtual double activations_per_pixel() const = 0;
  /// Whether the tensor's shape or meaning depends on the classes.
  virtual bool depends_on_classes(const std::string& tensor) const = 0;

  virtual graph::Tree forward(const at::Tensor& images) = 0;
  /// `targets` are [batch, rows, 5]: class, left, top, right and bottom in pixels. A row of zeros
  /// but for a class of -1 is padding.
  virtual at::Tensor loss(const graph::Tree& outputs, const at::Tensor& targets) = 0;
  /// "boxes", [batch, places, 4] in pixels, and "scores", [batch, places, classes], in fp32.
  virtual graph::Tree predict(const at::Tensor& images) = 0;

  at::ScalarType precision() { return parameters().front().tensor.scalar_type(); }
};

struct DetectorOptions {
  int64_t classes = 0;
  int64_t image_size = 0;
  at::Device device = at::kCPU;
  /// Sizes that are left open are settled, by the weights if there are any.
  std::map<std::string, double>& architecture;
  const data::TensorFile* weights = nullptr;
};

using MakeDetector = std::function<std::unique_ptr<Detector>(const DetectorOptions&)>;

}  // namespace reprise::models
