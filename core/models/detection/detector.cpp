#include "models/detection/detector.h"

#include "base/error.h"

namespace reprise::models {

int64_t checked_size(int64_t image_size) {
  if (image_size % 32 == 0 && image_size >= 64 && image_size <= 4096) return image_size;
  throw InputError("image_size: {} is not a multiple of 32 from 64 to 4096", image_size);
}

std::vector<int64_t> sides_around(int64_t image_size, int64_t reach) {
  if (reach % 32 != 0) throw InputError("multi_scale: {} is not a multiple of 32", reach);
  std::vector<int64_t> sides;
  for (int64_t side = std::max<int64_t>(checked_size(image_size) - reach, 64);
       side <= image_size + reach; side += 32)
    sides.push_back(side);
  return sides;
}

}  // namespace reprise::models
