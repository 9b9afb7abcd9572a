#pragma once

#include "models/parameter.h"

namespace reprise::models::yolo9 {

/// What all blocks of one network share.
struct Shared {
  Parameters parameters;
  std::vector<const Parameter*> batch_counters;
  bool training = true;
  /// The area of the maps that blocks are being declared for, and all their values, per input
  /// pixel.
  double area = 1;
  double values = 0;
};

/// Takes maps as if they were joined by their channels.
using Block = std::function<at::Tensor(at::TensorList)>;

/// Convolution, BatchNorm and SiLU; with two branches, RepConvN.
struct Unit {
  struct Branch {
    const Parameter &weight, &gain, &shift, &mean, &variance;
  };

  at::Tensor operator()(at::TensorList maps, const at::Tensor& residual = {}) const;

  std::string name;
  std::vector<Branch> branches;
  int64_t stride, groups;
  const Shared& shared;
};

/// Declares blocks under one path, with LibreYOLO's names.
class Blocks {
 public:
  explicit Blocks(Shared& shared, std::string path = "")
      : shared_(shared), path_(std::move(path)) {}
  Blocks in(const std::string& name) const { return Blocks(shared_, path_ + name + "."); }

  struct Shape {
    int64_t inputs, outputs, kernel = 1, stride = 1, groups = 1;
  };

  Unit unit(const std::string& name, Shape shape) const;
  Block plain_convolution(const std::string& name, Shape shape, double bias) const;
  /// RepNCSPELAN; with no repeats, ELAN.
  Block elan(const std::string& name, int64_t inputs, int64_t part, int64_t outputs,
             int64_t repeats) const;
  Block aconv(const std::string& name, int64_t inputs, int64_t outputs) const;
  Block adown(const std::string& name, int64_t inputs, int64_t outputs) const;
  Block spp(const std::string& name, int64_t width) const;

 private:
  const Parameter& convolution_weight(const std::string& name, const Shape& shape) const;
  Unit::Branch branch(const std::string& name, const Shape& shape) const;
  Block bottleneck(const std::string& name, int64_t width) const;
  Block csp(const std::string& name, int64_t width, int64_t repeats) const;

  Shared& shared_;
  std::string path_;
};

/// Runs them in turn, inside a scope.
Block sequence(const std::string& name, std::vector<Block> blocks);

}  // namespace reprise::models::yolo9
