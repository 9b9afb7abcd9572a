#pragma once

#include "models/exported/feed.h"

namespace reprise::models::exported {

/// The loss: one that the model returns, or one that Reprise computes from an output and a target.
class Objective {
 public:
  /// `choice` is the option `loss`. Throws InputError.
  Objective(const Program& program, std::string choice);

  /// The index of the output that the loss is taken from.
  size_t output() const { return output_; }
  bool needs_target() const { return kind_ != "model"; }
  /// Settles the kind of loss, and returns the classes if the target names them. Throws InputError.
  std::optional<Limit> fit(const Shape& output, const Column& target, const std::string& data);
  std::string describe() const;

  /// The mean, in fp32.
  at::Tensor loss(const at::Tensor& output, const at::Tensor& target) const;
  /// How many labels the loss is the mean of. Undefined unless it is a cross-entropy.
  at::Tensor counted_labels(const Program& program, const std::vector<at::Tensor>& inputs,
                            const at::Tensor& target) const;
  /// Undefined unless the target names classes.
  at::Tensor accuracy(const at::Tensor& output, const at::Tensor& target) const;

 private:
  std::string kind_;
  size_t output_ = 0;
  std::string output_name_;
  std::string maker_;  ///< The operator that gives the output.
  std::optional<int64_t> class_axis_;
};

}  // namespace reprise::models::exported
