#include "models/rfdetr/layers.h"

#include <ATen/ops/addcmul.h>
#include <ATen/ops/baddbmm.h>

#include "profile/scope.h"

namespace reprise::models::rfdetr {
namespace {

/// [groups, rows, columns], of which a vector has one row.
at::Tensor copies_of(const Parameter& parameter, int64_t groups) {
  const int64_t columns = parameter.parts.front().shape.back();
  return first_rows(parameter.tensor.view({std::ssize(parameter.parts), -1, columns}), groups);
}

}  // namespace

at::Tensor Linear::operator()(const at::Tensor& input) const {
  const profile::Scope scope(name);
  const at::Tensor cast = input.to(weight->tensor.scalar_type());
  if (!is_grouped) return ops::linear(cast, weight->tensor, bias->tensor);
  return at::baddbmm(copies_of(*bias, cast.size(0)), cast, copies_of(*weight, cast.size(0)).mT());
}

at::Tensor Norm::operator()(ops::Residual input, at::ScalarType type) const {
  return settle(input, type);
}

at::Tensor Norm::settle(ops::Residual& sum, at::ScalarType type) const {
  const profile::Scope scope(name);
  if (!is_grouped) return ops::layer_norm(sum, weight->tensor, bias->tensor, epsilon, type);
  const at::Tensor normal = ops::layer_norm(sum, {}, {}, epsilon, at::kFloat);
  return at::addcmul(copies_of(*bias, normal.size(0)), normal, copies_of(*weight, normal.size(0)))
      .to(type);
}

at::Tensor Mlp::operator()(at::Tensor input) const {
  for (const Linear& layer : layers)
    input = layer(&layer == &layers.front() ? input : input.relu());
  return input;
}

Initializer by_fan_in(int64_t inputs) { return uniform(1 / std::sqrt(inputs)); }

Initializer xavier(int64_t inputs, int64_t outputs) {
  return uniform(std::sqrt(6.0 / static_cast<double>(inputs + outputs)));
}

Layers Layers::in(const std::string& name) const {
  Layers inner = *this;
  for (std::string& path : inner.paths_) path += name + ".";
  inner.label_ = name;
  return inner;
}

Layers Layers::in_each(const std::string& parent, const std::vector<std::string>& names) const {
  Layers inner = in(parent);
  const std::string path = inner.paths_.front();
  inner.paths_.clear();
  for (const std::string& name : names) inner.paths_.push_back(path + name + ".");
  return inner;
}

Layers Layers::in_groups(const std::string& name, int64_t count) const {
  std::vector<std::string> numbers(count);
  for (int64_t group = 0; group < count; ++group) numbers[group] = std::to_string(group);
  Layers inner = in_each(name, numbers);
  inner.is_grouped_ = true;
  return inner;
}

Layers Layers::below(const std::string& name) const {
  Layers inner = in(name);
  inner.label_ = label_ + "." + name;
  return inner;
}

Parameter& Layers::tensor(const std::string& name, const std::vector<int64_t>& shape,
                          const Initializer& initialize, bool full_precision) const {
  Parameter& parameter = parameters_->emplace_back(Parameter{.full_precision = full_precision});
  stack_on(parameter, name, shape, initialize);
  return parameter;
}

void Layers::stack_on(Parameter& parameter, const std::string& name,
                      const std::vector<int64_t>& shape, const Initializer& initialize) const {
  for (const std::string& path : paths_)
    parameter.parts.push_back({path + name, shape, initialize});
}

Linear Layers::linear(int64_t inputs, int64_t outputs, const LinearStart& start) const {
  return {label_, &tensor("weight", {outputs, inputs}, start.weight, start.full_precision),
          &tensor("bias", {outputs}, start.bias, start.full_precision), is_grouped_};
}

Norm Layers::norm(int64_t width, double epsilon) const {
  return {label_, &tensor("weight", {width}, constant(1), true),
          &tensor("bias", {width}, constant(0), true), epsilon, is_grouped_};
}

at::Tensor first_rows(const at::Tensor& tensor, int64_t count) {
  return tensor.size(0) == count ? tensor : tensor.narrow(0, 0, count);
}

at::Tensor self_attention(const at::Tensor& packed, int64_t heads) {
  return ops::attention(packed.unflatten(2, {3 * heads, -1}), {}, heads, /*is_causal=*/false);
}

}  // namespace reprise::models::rfdetr
