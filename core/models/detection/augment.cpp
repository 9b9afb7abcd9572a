#include "models/detection/augment.h"

namespace reprise::models {
namespace {

void flip_by_chance(ops::Composition& plan, float shown_width, data::Random& random) {
  if (random.below(2) == 0) return;
  plan.origin_x += shown_width * plan.step_x;
  plan.step_x = -plan.step_x;
}

}  // namespace

ops::Composition::Tile Augmenter::tile_of(int64_t image) const {
  const auto [width, height] = store_.extent(image);
  return {static_cast<float>(image), 0, 0, static_cast<float>(width), static_cast<float>(height)};
}

ops::Composition Augmenter::plain(int64_t image) const {
  return {.tiles = {tile_of(image)}, .step_x = 1, .step_y = 1};
}

ops::Composition Augmenter::varied(int64_t image, bool mosaic, data::Random& random) const {
  const auto between = [&](double low, double high) {
    return static_cast<float>(random.between(low, high));
  };
  ops::Composition plan = plain(image);
  float shown_width = plan.tiles[0].width;
  if (mosaic) {
    const uint64_t own_corner = random.below(4);
    for (uint64_t corner = 0; corner < 4; ++corner) {
      auto& tile = plan.tiles[corner] = tile_of(
          corner == own_corner ? image : static_cast<int64_t>(random.below(pictures_.size())));
      tile.left = corner % 2 == 0 ? -tile.width : 0;
      tile.top = corner < 2 ? -tile.height : 0;
    }
    plan.step_x = plan.step_y = 1 / between(0.5, 1.5);
    for (float* origin : {&plan.origin_x, &plan.origin_y}) {
      *origin = side_ * (between(-0.5, 0.5) - between(0.4, 0.6) * plan.step_x);
    }
    shown_width = side_;
  }
  flip_by_chance(plan, shown_width, random);
  const auto shift = [&](double most) { return random.below(2) == 1 ? between(-most, most) : 0; };
  plan.hue = shift(5.0 / 180);
  plan.saturation = shift(30.0 / 255);
  plan.value = shift(30.0 / 255);
  return plan;
}

ops::Composition Augmenter::cropped(int64_t image, data::Random& random) const {
  const run::Picture& picture = pictures_[image];
  ops::Composition plan = plain(image);
  if (!picture.truth.empty() && random.below(2) == 1) {
    // As if the shorter side were scaled to 400, 500 or 600 pixels, and at least 384 were cut.
    const auto shorter = static_cast<double>(400 + 100 * random.below(3));
    const double cut =
        random.between(384, shorter) / shorter * std::min(picture.width, picture.height);
    plan.step_x = static_cast<float>(cut / picture.width);
    plan.step_y = static_cast<float>(cut / picture.height);
    plan.origin_x = side_ * static_cast<float>(random.between(0, 1 - plan.step_x));
    plan.origin_y = side_ * static_cast<float>(random.between(0, 1 - plan.step_y));
  }
  flip_by_chance(plan, side_, random);
  return plan;
}

int64_t Augmenter::most_boxes(bool mosaic) const {
  size_t most = 1;
  for (const run::Picture& picture : pictures_) most = std::max(most, picture.truth.size());
  return static_cast<int64_t>(std::min(most * (mosaic ? 4 : 1), kept_.most));
}

void Augmenter::write_targets(const ops::Composition& plan,
                              std::span<std::array<float, 5>> rows) const {
  std::ranges::fill(rows, std::array<float, 5>{-1});
  auto row = rows.begin();
  for (const ops::Composition::Tile& tile : plan.tiles) {
    if (tile.width == 0) continue;
    const auto x_of = [&](float share) {
      return (tile.left + share * tile.width - plan.origin_x) / plan.step_x;
    };
    const auto y_of = [&](float share) {
      return (tile.top + share * tile.height - plan.origin_y) / plan.step_y;
    };
    for (const run::Box& box : pictures_[static_cast<size_t>(tile.image)].truth) {
      const auto [left, right] = std::minmax({x_of(box.left), x_of(box.right)});
      const run::Box whole{box.label, left, y_of(box.top), right, y_of(box.bottom)};
      run::Box seen = whole;
      for (float* edge : {&seen.left, &seen.top, &seen.right, &seen.bottom})
        *edge = std::clamp(*edge, 0.0F, side_);
      if (box.crowd || seen.area() <= kept_.least_share * whole.area()) continue;
      if (std::min(seen.right - seen.left, seen.bottom - seen.top) <= kept_.least_pixels) continue;
      if (row == rows.end()) return;
      *row++ = {static_cast<float>(box.label), seen.left, seen.top, seen.right, seen.bottom};
    }
  }
}

}  // namespace reprise::models
