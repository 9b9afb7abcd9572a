#include "models/rfdetr/transfer.h"

#include <numeric>

#include "base/text.h"
#include "data/weights.h"
#include "models/rfdetr/backbone.h"

namespace reprise::models::rfdetr {
namespace {

constexpr int64_t dinov2_patch = 14;

void fit_positions(data::TensorFile& weights, int64_t grid) {
  const auto found =
      weights.tensors.find(std::string(vit_prefix) + "embeddings.position_embeddings");
  if (found == weights.tensors.end()) return;
  at::Tensor& positions = found->second;
  const int64_t stored =
      std::llround(std::sqrt(std::max<int64_t>(positions.numel() / vit_width - 1, 1)));
  if (stored != grid && positions.sizes().equals({1, stored * stored + 1, vit_width}))
    positions = resized_positions(positions.to(at::kFloat), resize_matrix(stored, grid));
}

Transfer convert_dinov2(data::TensorFile& weights) {
  for (auto [name, tensor] : std::exchange(weights.tensors, {})) {
    if (tensor.sizes().equals({vit_width, 3, dinov2_patch, dinov2_patch})) {
      // The new kernel answers a patch as the old one answers that patch, shrunk.
      const at::Tensor shrinking = resize_matrix(patch, dinov2_patch);
      tensor = shrinking.t().matmul(tensor.to(at::kFloat)).matmul(shrinking);
    }
    weights.tensors[std::string(vit_prefix) + name] = tensor;
  }
  return {
      [](const std::string& tensor) { return !tensor.starts_with(vit_prefix); },
      "The backbone starts from DINOv2. The projector and the decoder start afresh, which takes "
      "more epochs than fine-tuning hub:coco."};
}

std::string comparable(std::string name) {
  std::ranges::replace_if(name, [](char letter) { return letter == '_' || letter == '-'; }, ' ');
  return lowercase(name);
}

/// Each class's row in the stored heads, and then the spare row; nothing if one is missing.
std::vector<int64_t> rows_by_name(const std::vector<std::string>& stored,
                                  const std::vector<std::string>& classes) {
  std::map<std::string, int64_t> row_of;
  for (int64_t row = 0; row < std::ssize(stored); ++row)
    row_of.emplace(comparable(stored[row]), row);
  std::vector<int64_t> rows;
  for (const std::string& name : classes) {
    if (!row_of.contains(comparable(name))) return {};
    rows.push_back(row_of.at(comparable(name)));
  }
  rows.push_back(std::ssize(stored));
  return rows;
}

Transfer convert_heads(data::TensorFile& weights, const std::vector<std::string>& classes) {
  const std::vector<std::string> stored = data::classes_of(weights);
  if (stored == classes) return {};
  std::vector<int64_t> rows = rows_by_name(stored, classes);
  const bool knows_all = !rows.empty();
  if (!knows_all) {
    rows.resize(classes.size() + 1);
    std::iota(rows.begin(), rows.end(), 0);
  }
  data::select_class_rows(weights, rows);
  return {.note = knows_all ? "The weights know all classes by name, and keep what they know."
                            : "The weights are for other classes, so their first rows stand in "
                              "for the new ones until those are learned."};
}

}  // namespace

Transfer convert(data::TensorFile& weights, int64_t grid, const std::vector<std::string>& classes) {
  Transfer transfer = weights.tensors.contains("embeddings.cls_token")
                          ? convert_dinov2(weights)
                          : convert_heads(weights, classes);
  fit_positions(weights, grid);
  return transfer;
}

}  // namespace reprise::models::rfdetr
