#include "models/parameter.h"

#include <cmath>
#include <numbers>

namespace reprise::models {

Initializer constant(double value) {
  return [=](at::Tensor& tensor, at::Generator&) { tensor.fill_(value); };
}

Initializer uniform(double bound) {
  return [=](at::Tensor& tensor, at::Generator& random) { tensor.uniform_(-bound, bound, random); };
}

Initializer normal(double deviation) {
  return [=](at::Tensor& tensor, at::Generator& random) { tensor.normal_(0, deviation, random); };
}

Initializer truncated_normal(double deviation, double bound) {
  return [=](at::Tensor& tensor, at::Generator& random) {
    const double spread = deviation * std::numbers::sqrt2;
    const double mass = std::erf(bound / spread);
    tensor.uniform_(-mass, mass, random).erfinv_().mul_(spread).clamp_(-bound, bound);
  };
}

std::vector<int64_t> Parameter::shape() const {
  std::vector<int64_t> stacked = parts.front().shape;
  for (size_t part = 1; part < parts.size(); ++part) stacked[0] += parts[part].shape[0];
  return stacked;
}

int64_t count_trained(const Parameters& parameters) {
  int64_t count = 0;
  for (const Parameter& parameter : parameters) {
    if (parameter.role == Parameter::Role::trained) count += parameter.size();
  }
  return count;
}

}  // namespace reprise::models
