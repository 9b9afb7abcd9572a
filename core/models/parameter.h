#pragma once

#include <ATen/core/Generator.h>
#include <ATen/core/Tensor.h>

#include <deque>
#include <functional>
#include <string>
#include <vector>

namespace reprise::models {

/// Fills a tensor on the host, which is fp32 unless it is a counter.
using Initializer = std::function<void(at::Tensor&, at::Generator&)>;
Initializer constant(double value);
Initializer uniform(double bound);
Initializer normal(double deviation);
Initializer truncated_normal(double deviation, double bound);

/// A tensor that a network declares and the trainer allocates.
struct Parameter {
  enum class Role {
    trained,
    buffer,   ///< fp32 state that forward changes, such as a running mean.
    counter,  ///< The same in int64. Without an initializer it starts at 0.
  };
  /// Rows that files hold under a name of their own.
  struct Part {
    std::string name;
    std::vector<int64_t> shape;
    Initializer initialize;

    int64_t size() const { return c10::multiply_integers(shape); }
  };

  std::vector<Part> parts;  ///< Several are stacked, so that one product serves them all.
  Role role = Role::trained;
  bool full_precision = false;  ///< Stays fp32 in a bf16 or fp16 run.
  bool channels_last = false;   ///< The layout that convolutions want their weights in.
  float lr_scale = 1;
  float decay_scale = 1;

  /// What the network computes with. Set by the trainer.
  at::Tensor tensor;

  std::vector<int64_t> shape() const;
  int64_t size() const { return c10::multiply_integers(shape()); }
};

/// Networks keep references to their parameters, which a deque leaves in place.
using Parameters = std::deque<Parameter>;

int64_t count_trained(const Parameters& parameters);

}  // namespace reprise::models
