#pragma once

#include "ops/optimizer_layout.h"

/// How one training image is made from stored ones. The CPU and the GPU compile the same text.
namespace reprise::ops {

/// All floats, so that a batch of them is a tensor.
struct Composition {
  /// A stored image and its place on an endless grey canvas. One without a width is not used.
  struct Tile {
    float image, left, top, width, height;
  };

  Tile tiles[4];
  /// A point of the result times the step, plus the origin, is a point of the canvas.
  float origin_x, origin_y, step_x, step_y;
  float hue, saturation, value;  ///< Shifts, as shares of their ranges.
};

REPRISE_ANYWHERE float within(float value, float low, float high) {
  return fminf(fmaxf(value, low), high);
}

REPRISE_ANYWHERE void shift_color(const Composition& plan, float* rgb) {
  const float high = fmaxf(rgb[0], fmaxf(rgb[1], rgb[2]));
  const float spread = high - fminf(rgb[0], fminf(rgb[1], rgb[2]));
  const int top = high == rgb[0] ? 0 : high == rgb[1] ? 1 : 2;
  const float sixths =
      spread > 0 ? 2 * top + (rgb[(top + 1) % 3] - rgb[(top + 2) % 3]) / spread : 0;
  const float saturation = within((high > 0 ? spread / high : 0) + plan.saturation, 0, 1);
  const float value = within(high + plan.value, 0, 1);
  for (int channel = 0; channel < 3; ++channel) {
    float turn = 17 - 2 * channel + sixths + 6 * plan.hue;
    turn -= 6 * floorf(turn / 6);
    rgb[channel] = value * (1 - saturation * within(fminf(turn, 4 - turn), 0, 1));
  }
}

/// One pixel, from 0 to 1. `images` are squares of `side`.
REPRISE_ANYWHERE void compose_pixel(const uint8_t* images, int64_t side, const Composition& plan,
                                    int64_t x, int64_t y, float* rgb) {
  rgb[0] = rgb[1] = rgb[2] = 114 / 255.0F;
  for (const Composition::Tile& tile : plan.tiles) {
    float u = (x + 0.5F) * plan.step_x + plan.origin_x - tile.left;
    float v = (y + 0.5F) * plan.step_y + plan.origin_y - tile.top;
    if (u < 0 || v < 0 || u >= tile.width || v >= tile.height) continue;
    u = within(u - 0.5F, 0, tile.width - 1);
    v = within(v - 0.5F, 0, tile.height - 1);
    const auto column = static_cast<int64_t>(u);
    const auto row = static_cast<int64_t>(v);
    const uint8_t* pixel =
        images + ((static_cast<int64_t>(tile.image) * side + row) * side + column) * 3;
    const int64_t right = u > column ? 3 : 0;
    const int64_t down = v > row ? 3 * side : 0;
    for (int channel = 0; channel < 3; ++channel, ++pixel) {
      const float upper = pixel[0] + (u - column) * (pixel[right] - pixel[0]);
      const float lower = pixel[down] + (u - column) * (pixel[down + right] - pixel[down]);
      rgb[channel] = (upper + (v - row) * (lower - upper)) / 255;
    }
  }
  if (plan.hue != 0 || plan.saturation != 0 || plan.value != 0) shift_color(plan, rgb);
}

}  // namespace reprise::ops
