#include "models/detection/detector.h"

#include "base/error.h"

namespace reprise::models {

constexpr int64_t least_side = 64;
constexpr int64_t most_side = 4096;

int64_t checked_size(int64_t image_size) {
  if (image_size % 32 == 0 && image_size >= least_side && image_size <= most_side)
    return image_size;
  throw InputError("image_size: {} is not a multiple of 32 from {} to {}", image_size, least_side,
                   most_side);
}

std::vector<int64_t> sides_around(int64_t image_size, int64_t reach) {
  if (reach % 32 != 0) throw InputError("multi_scale: {} is not a multiple of 32", reach);
  std::vector<int64_t> sides;
  for (int64_t side = std::max(checked_size(image_size) - reach, least_side);
       side <= std::min(image_size + reach, most_side); side += 32)
    sides.push_back(side);
  return sides;
}

}  // namespace reprise::models
