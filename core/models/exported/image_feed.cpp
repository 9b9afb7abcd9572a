#include <ATen/ops/tensor.h>
#include <fmt/format.h>

#include <cstring>

#include "base/error.h"
#include "data/image_classes.h"
#include "models/exported/feed.h"

namespace reprise::models::exported {
namespace {

/// A folder of images by class.
class ImageFeed final : public Feed {
 public:
  ImageFeed(const run::RunConfig& config, const std::vector<Need>& needs)
      : folder_(config.data),
        scaling_(config.pixels),
        set_(folder_),
        order_(std::ssize(set_.files), set_.validation_count, config) {
    for (const Need& need : needs) {
      const size_t rank = need.type.sizes.size();
      const bool is_label = need.is_target || (rank == 1 && need.type.is_integer());
      const char* usual = rank == 4 && (need.is_target || shape_.empty()) ? "images"
                          : is_label                                      ? "classes"
                                                                          : "";
      is_image_.push_back(choose_source(need, usual, {"images", "classes"}, folder_) == "images");
      if (is_image_.back() && shape_.empty()) take_shape_from(need.type, config);
      columns_.push_back(is_image_.back() ? Column{describe_pixels(), shape_, is_raw_}
                                          : Column{"the image's class", {config.batch}, true});
    }
    if (shape_.empty()) {
      throw InputError("{}: the model has no input of [batch, channels, height, width] for images",
                       folder_);
    }
  }

  void require_within(size_t column, const Limit& limit) override {
    if (is_image_[column] || std::ssize(set_.names) <= limit.end) return;
    throw InputError("{}: has {} classes, and the model has {}", folder_, set_.names.size(),
                     limit.end);
  }

  void load(at::Device device, const run::OnProgress& progress) override {
    pixels_ = set_.decode(shape_[2], shape_[3], progress);
    const auto by_channel = [&](const std::array<float, 3>& values) {
      return at::tensor(at::ArrayRef(values)).view({3, 1, 1}).to(device);
    };
    const bool is_imagenet = scaling_ == "imagenet";
    const float middle = scaling_ == "signed" ? 0.5F : 0;
    mean_ = by_channel(is_imagenet ? std::array{0.485F, 0.456F, 0.406F}
                                   : std::array{middle, middle, middle});
    deviation_ = by_channel(is_imagenet ? std::array{0.229F, 0.224F, 0.225F}
                                        : std::array{1 - middle, 1 - middle, 1 - middle});
    luma_ = by_channel({0.299F, 0.587F, 0.114F});
    if (shape_[1] == 1) {
      mean_ = mean_.mean();
      deviation_ = deviation_.mean();
    }
  }

  std::string describe() const override {
    return order_.describe(fmt::format("images of {} classes", set_.names.size()));
  }
  std::map<std::string, std::string> metadata() const override {
    return {{"class_names", fmt::to_string(fmt::join(set_.names, "\n"))}, {"pixels", scaling_}};
  }
  std::string unit() const override { return "images"; }
  int64_t samples(Split split) const override { return order_.count(split); }

  Tree read(Split split, std::span<const int64_t> samples, const Staging& staging) const override {
    const at::Tensor images = staging({std::ssize(samples), shape_[2], shape_[3], 3}, at::kByte);
    const at::Tensor labels = staging({std::ssize(samples)}, at::kLong);
    const int64_t bytes = pixels_.stride(0);
    for (int64_t index = 0; index < std::ssize(samples); ++index) {
      const int64_t row = order_.row(split, samples[index]);
      std::memcpy(images.data_ptr<uint8_t>() + index * bytes,
                  pixels_.const_data_ptr<uint8_t>() + row * bytes, bytes);
      labels.data_ptr<int64_t>()[index] = set_.labels[row];
    }
    return Tree::list({images, labels});
  }

  std::vector<at::Tensor> prepare(const Tree& batch) const override {
    at::Tensor images = batch[0]
                            .tensor()
                            .permute({0, 3, 1, 2})
                            .to(at::kFloat, false, false, at::MemoryFormat::Contiguous);
    if (shape_[1] == 1) images = images.mul(luma_).sum(1, /*keepdim=*/true);
    images = is_raw_ ? images.round() : images.div_(255).sub_(mean_).div_(deviation_);
    std::vector<at::Tensor> columns;
    columns.reserve(is_image_.size());
    for (const bool is_image : is_image_) columns.push_back(is_image ? images : batch[1].tensor());
    return columns;
  }

 private:
  void take_shape_from(const TensorType& type, const run::RunConfig& config) {
    shape_ = {config.batch, 3, config.image_size, config.image_size};
    is_raw_ = type.is_integer();
    if (type.sizes.size() != shape_.size()) return;
    if (type.sizes[1].example == 1) shape_[1] = 1;
    for (const size_t axis : {2, 3}) {
      if (type.sizes[axis].is_fixed()) shape_[axis] = type.sizes[axis].example;
    }
  }

  std::string describe_pixels() const {
    return fmt::format("{} images, {}", shape_[1] == 1 ? "grey" : "RGB",
                       is_raw_                  ? "0 to 255"
                       : scaling_ == "imagenet" ? "normalized as for ImageNet"
                       : scaling_ == "signed"   ? "-1 to 1"
                                                : "0 to 1");
  }

  std::string folder_;
  std::string scaling_;
  data::ImageClasses set_;
  RowOrder order_;
  std::vector<bool> is_image_;  ///< By column.
  Shape shape_;
  bool is_raw_ = false;  ///< The model takes bytes, and scales them itself.
  at::Tensor pixels_, mean_, deviation_, luma_;
};

}  // namespace

std::unique_ptr<Feed> open_images(const run::RunConfig& config, const std::vector<Need>& needs) {
  return std::make_unique<ImageFeed>(config, needs);
}

}  // namespace reprise::models::exported
