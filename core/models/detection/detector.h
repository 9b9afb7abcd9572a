#pragma once

#include "data/detection/image_store.h"
#include "data/safetensors.h"
#include "graph/tree.h"
#include "models/parameter.h"
#include "run/detection.h"

namespace reprise::models {

/// Where families differ in what is done around their networks.
struct Habits {
  /// Letterboxed images are trained on as mosaics, and stretched ones as crops.
  data::Fit fit = data::Fit::letterbox;
  /// Which boxes of an augmented image are trained on.
  struct Kept {
    float least_share = 0.1;  ///< A sliver at the edge no longer shows its object.
    float least_pixels = 0;
    size_t most = SIZE_MAX;
  } kept;
  bool repeats_objects = true;  ///< Then its boxes are merged where they overlap.
  std::string warning_without_weights;
};

/// What becomes of the weights that a run starts with.
struct Transfer {
  std::function<bool(const std::string& tensor)> starts_afresh;  ///< Unset if none does.
  std::string note;
};

/// A network that finds boxes. Images are [batch, 3, side, side], from 0 to 1.
class Detector {
 public:
  virtual ~Detector() = default;

  virtual Parameters& parameters() = 0;
  /// About how many values a training step keeps for each pixel of its batch.
  virtual double activations_per_pixel() const = 0;
  virtual Habits habits() const { return {}; }
  /// Converts weights that were trained for something else, as far as that is possible.
  virtual Transfer take_over(data::TensorFile& weights,
                             const std::vector<std::string>& classes) const = 0;

  virtual graph::Tree forward(const at::Tensor& images) = 0;
  /// `targets` are [batch, rows, 5]: class, left, top, right and bottom in pixels of the largest
  /// side. The last rows may be padding: zeros but for a class of -1.
  virtual at::Tensor loss(const graph::Tree& outputs, const at::Tensor& targets) = 0;
  /// "boxes", [batch, places, 4] in pixels, and "scores", [batch, places, classes], in fp32.
  virtual graph::Tree predict(const at::Tensor& images) = 0;

  /// That of the images it takes.
  virtual at::ScalarType precision() { return parameters().front().tensor.scalar_type(); }
};

struct DetectorOptions {
  int64_t classes = 0;
  int64_t image_size = 0;
  at::Device device = at::kCPU;
  /// Sizes that are left open are settled, by the weights if there are any.
  std::map<std::string, double>& architecture;
  const data::TensorFile* weights = nullptr;
  /// Those of the training images, rising. `image_size` is among them.
  std::vector<int64_t> sides = {image_size};
};

/// The multiples of 32 up to `reach` from `image_size`, from 64 to 4096. Throws InputError.
std::vector<int64_t> sides_around(int64_t image_size, int64_t reach);
/// Throws InputError.
int64_t checked_size(int64_t image_size);

using MakeDetector = std::function<std::unique_ptr<Detector>(const DetectorOptions&)>;

}  // namespace reprise::models
