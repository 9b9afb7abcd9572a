#include <ATen/ops/empty.h>

#include "base/cache.h"
#include "base/error.h"
#include "base/files.h"
#include "data/detection/formats.h"
#include "data/image.h"
#include "data/shuffle.h"

namespace reprise::data {
namespace {

constexpr int shapes_side = 256;

/// `x` and `y` run from -1 to 1 across the shape's box.
bool covers(int shape, double x, double y) {
  if (shape == 0) return x * x + y * y <= 1;
  return shape == 1 || 2 * std::abs(x) <= y + 1;
}

/// Up to one bright shape in each quarter, on a dark and grainy ground. Returns its labels.
std::string draw_shapes(uint64_t number, const at::Tensor& image) {
  Random random(number);
  auto pixels = image.accessor<uint8_t, 3>();
  const std::array ground = {random.between(0, 80), random.between(0, 80), random.between(0, 80)};
  for (int64_t at = 0; at < image.numel(); ++at)
    pixels.data()[at] = static_cast<uint8_t>(ground[at % 3] + random.between(0, 20));
  std::string labels;
  for (int quarter = 0; quarter < 4; ++quarter) {
    if (random.between(0, 1) < 0.3) continue;
    const auto shape = static_cast<int>(random.below(3));
    const auto side = static_cast<int>(random.between(40, 120));
    const auto corner = [&](int half) {
      return half * shapes_side / 2 + static_cast<int>(random.below(shapes_side / 2 - side));
    };
    const int left = corner(quarter % 2);
    const int top = corner(quarter / 2);
    const std::array color = {random.between(110, 255), random.between(110, 255),
                              random.between(110, 255)};
    for (int at = 0; at < side * side * 3; ++at) {
      const int x = at / 3 % side;
      const int y = at / 3 / side;
      if (covers(shape, (2.0 * x + 1) / side - 1, (2.0 * y + 1) / side - 1))
        pixels[top + y][left + x][at % 3] = static_cast<uint8_t>(color[at % 3]);
    }
    labels += fmt::format("{0} {1} {2} {3} {3}\n", shape, (left + side / 2.0) / shapes_side,
                          (top + side / 2.0) / shapes_side, 1.0 * side / shapes_side);
  }
  return labels;
}

}  // namespace

fs::path generated_shapes() {
  return cached("shapes-1", [](const fs::path& folder) {
    const at::Tensor image = at::empty({shapes_side, shapes_side, 3}, at::kByte);
    for (uint64_t number = 0; number < 448; ++number) {
      const fs::path stem =
          folder / (number < 400 ? "train" : "val") / fmt::format("{:03}", number);
      create_directories(stem.parent_path());
      write_atomically(stem.string() + ".txt", draw_shapes(number, image));
      write_jpeg(stem.string() + ".jpg", image);
    }
    write_atomically(folder / "classes.txt", "circle\nsquare\ntriangle\n");
  });
}

}  // namespace reprise::data
