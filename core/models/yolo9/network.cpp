#include "models/yolo9/network.h"

#include <ATen/ops/_foreach_add.h>
#include <ATen/ops/cat.h>
#include <fmt/core.h>

#include <ranges>

#include "ops/convolution.h"
#include "profile/scope.h"

namespace reprise::models::yolo9 {

Network::Network(const Widths& widths, int64_t classes, int64_t class_width) {
  const auto down = widths.uses_adown ? &Blocks::adown : &Blocks::aconv;
  const Blocks backbone = Blocks(shared_).in("backbone");
  const auto& stages = widths.backbone;
  std::array<std::vector<Block>, 3> levels;
  levels[0] = {backbone.unit("conv0", {3, widths.stem, 3, 2}),
               backbone.unit("conv1", {widths.stem, stages[0].down, 3, 2}),
               backbone.elan("elan1", stages[0].down, stages[0].part, stages[0].outputs,
                             widths.has_plain_first_stage ? 0 : widths.repeats)};
  for (size_t level = 0; level < 3; ++level) {
    const Widths::Stage& stage = stages[level + 1];
    levels[level].push_back(
        (backbone.*down)(fmt::format("down{}", level + 2), stages[level].outputs, stage.down));
    levels[level].push_back(backbone.elan(fmt::format("elan{}", level + 2), stage.down, stage.part,
                                          stage.outputs, widths.repeats));
    if (level == 2) levels[level].push_back(backbone.spp("spp", stage.outputs));
    backbone_[level] = sequence("backbone", levels[level]);
  }

  const Blocks neck = Blocks(shared_).in("neck");
  std::array<int64_t, 3> channels = {stages[1].outputs, stages[2].outputs, stages[3].outputs};
  for (size_t turn = 0; turn < 2; ++turn) {
    const Widths::Stage& stage = widths.upward[turn];
    shared_.area *= 4;
    upward_[turn] =
        neck.elan(fmt::format("elan_up{}", turn + 1), channels[2 - turn] + channels[1 - turn],
                  stage.part, stage.outputs, widths.repeats);
    channels[1 - turn] = stage.outputs;
  }
  for (size_t turn = 0; turn < 2; ++turn) {
    const Widths::Stage& stage = widths.downward[turn];
    shrinking_[turn] = (neck.*down)(fmt::format("down{}", turn + 1), channels[turn], stage.down);
    downward_[turn] =
        neck.elan(fmt::format("elan_down{}", turn + 1), stage.down + channels[turn + 1], stage.part,
                  stage.outputs, widths.repeats);
    channels[turn + 1] = stage.outputs;
  }

  for (size_t level = 0; level < 3; ++level) {
    shared_.area = 1 / std::pow(strides[level], 2);
    const auto tower = [&](const std::string& name, int64_t width, int64_t outputs, int64_t groups,
                           double bias) {
      const std::string path = fmt::format("head.{}.{}", name, level);
      const Blocks inside = Blocks(shared_).in(path);
      return sequence(path, {inside.unit("0", {channels[level], width, 3}),
                             inside.unit("1", {width, width, 3, 1, groups}),
                             inside.plain_convolution("2", {width, outputs, 1, 1, groups}, bias)});
    };
    box_towers_[level] = tower("cv2", 4 * bins, 4 * bins, 4, 1);
    // At first, five objects are expected in an image of 640 pixels.
    class_towers_[level] =
        tower("cv3", class_width, classes, 1, std::log(5 / (classes * 640 * 640 * shared_.area)));
  }
}

std::array<at::Tensor, 3> Network::features(const at::Tensor& images) const {
  std::array<at::Tensor, 3> maps;
  for (size_t level = 0; level < 3; ++level)
    maps[level] = backbone_[level](level == 0 ? images : maps[level - 1]);
  const profile::Scope scope("neck");
  for (size_t turn = 0; turn < 2; ++turn) {
    at::Tensor& finer = maps[1 - turn];
    finer = upward_[turn]({ops::upsample(maps[2 - turn]), finer});
  }
  for (size_t turn = 0; turn < 2; ++turn) {
    maps[turn + 1] = downward_[turn]({shrinking_[turn](maps[turn]), maps[turn + 1]});
  }
  return maps;
}

Logits Network::run(const at::Tensor& images, bool training) {
  shared_.training = training;
  const std::array<at::Tensor, 3> maps = features(images);
  const auto by_anchor = [&](const std::array<Block, 3>& towers) {
    std::array<at::Tensor, 3> levels;
    for (size_t level = 0; level < 3; ++level)
      levels[level] = towers[level](maps[level]).permute({0, 2, 3, 1}).flatten(1, 2);
    const profile::Scope scope("head");
    return at::cat(levels, 1);
  };
  Logits logits{by_anchor(box_towers_).unflatten(2, {4, bins}), by_anchor(class_towers_)};
  if (training) {
    const std::vector counters(std::from_range,
                               shared_.batch_counters | std::views::transform(&Parameter::tensor));
    at::_foreach_add_(counters, 1);
  }
  return logits;
}

}  // namespace reprise::models::yolo9
