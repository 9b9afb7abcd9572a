#include "ops/compose.h"

#include <ATen/ATen.h>

#include "engine_support/harness.h"
#include "ops/optimizer.h"

namespace reprise::testing {
namespace {

using at::Tensor;

class Composing : public OnDevice {
 protected:
  /// In eighths, so that rounding puts no point on the other side of a tile's edge.
  ops::Composition drawn_plan(const Tensor& images) {
    const auto whole = [this](int64_t most) { return static_cast<float>(up_to(most)); };
    const auto shift = [] { return at::rand({}).item<float>() - 0.5F; };
    const int64_t side = images.size(1);
    ops::Composition plan{.origin_x = whole(8 * side) / 8,
                          .origin_y = whole(4 * side) / 8,
                          .step_x = (whole(16) - 8) / 8,
                          .step_y = whole(16) / 8,
                          .hue = shift(),
                          .saturation = shift(),
                          .value = shift()};
    for (ops::Composition::Tile& tile : std::span(plan.tiles).first(up_to(4)))
      tile = {whole(images.size(0)) - 1, whole(side) - 1, whole(side) - 1, whole(side),
              whole(side)};
    return plan;
  }

  static Tensor by_grid_sample(const Tensor& images, const ops::Composition& plan, int64_t side) {
    const Tensor centres = at::arange(side, at::kDouble) + 0.5;
    Tensor canvas = at::full({3, side, side}, 114, at::kDouble);
    for (const auto& [image, left, top, width, height] : plan.tiles) {
      if (width == 0) continue;
      const Tensor shares =
          at::stack(at::meshgrid({(centres * plan.step_x + plan.origin_x - left) / width,
                                  (centres * plan.step_y + plan.origin_y - top) / height},
                                 "xy"),
                    2);
      const Tensor tile = images[std::lround(image)]
                              .slice(0, 0, std::lround(height))
                              .slice(1, 0, std::lround(width))
                              .permute({2, 0, 1})
                              .to(at::kDouble);
      constexpr int64_t bilinear = 0, border = 1;
      const Tensor seen = at::grid_sampler(tile.unsqueeze(0), 2 * shares.unsqueeze(0) - 1, bilinear,
                                           border, /*align_corners=*/false);
      canvas = at::where(shares.floor().eq(0).all(2), seen[0], canvas);
    }
    return canvas / 255;
  }

  static Tensor with_shifted_color(const Tensor& rgb, const ops::Composition& plan) {
    const Tensor high = rgb.amax(0);
    const Tensor spread = high - rgb.amin(0);
    const Tensor sixths = at::where(high == rgb[0], rgb[1] - rgb[2],
                                    at::where(high == rgb[1], 2 * spread + rgb[2] - rgb[0],
                                              4 * spread + rgb[0] - rgb[1])) /
                          spread;
    const Tensor from_primary =
        (sixths.nan_to_num() + 6 * plan.hue - at::arange(0, 6, 2).view({3, 1, 1}) + 3).remainder(6);
    const Tensor pure = (2 - (from_primary - 3).abs()).clamp(0, 1);
    const Tensor saturation = ((spread / high).nan_to_num() + plan.saturation).clamp(0, 1);
    return (high + plan.value).clamp(0, 1) * (1 - saturation * (1 - pure));
  }
};

TEST_P(Composing, MatchesStockOperators) {
  const auto device = open_device();
  at::manual_seed(2027);
  for (int round = 0; round < 24; ++round) {
    const int64_t stored_side = up_to(60);
    const int64_t side = up_to(70);
    const Tensor images = at::randint(256, {up_to(5), stored_side, stored_side, 3}, at::kByte);
    const Tensor plans = at::empty({up_to(4), ops::floats_in<ops::Composition>});
    std::vector<Tensor> exact;
    for (auto& plan : std::span(ops::structs_in<ops::Composition>(plans), plans.size(0))) {
      plan = drawn_plan(images);
      exact.push_back(with_shifted_color(by_grid_sample(images, plan, side), plan));
    }
    for (const auto& [type, tolerance] :
         {std::pair{at::kFloat, 1e-4}, {at::kHalf, 5e-4}, {at::kBFloat16, 3e-3}}) {
      const Tensor ours =
          ops::compose(images.to(device->where()), plans.to(device->where()), type, side);
      EXPECT_LT((ours.cpu() - at::stack(exact)).abs().max().item<double>(), tolerance)
          << "round " << round << " in " << type;
    }
  }
}

RUN_ON_BOTH_DEVICES(Composing);

}  // namespace
}  // namespace reprise::testing
