#pragma once

#include "models/parameter.h"
#include "ops/transformer.h"

/// As under autocast, products run in their weights' precision, and norms and sums in fp32.
namespace reprise::models::rfdetr {

/// A layer with a copy for each group of queries takes [groups, rows, channels], and uses as many
/// of its copies as there are groups.
struct Linear {
  std::string name;
  const Parameter *weight = nullptr, *bias = nullptr;
  bool is_grouped = false;

  at::Tensor operator()(const at::Tensor& input) const;
};

/// Over the last dimension.
struct Norm {
  std::string name;
  const Parameter *weight = nullptr, *bias = nullptr;
  double epsilon = 0;
  bool is_grouped = false;

  at::Tensor operator()(ops::Residual input, at::ScalarType type = at::kFloat) const;
  /// Adds the branch of `sum` to its stream on the way.
  at::Tensor settle(ops::Residual& sum, at::ScalarType type) const;
};

/// With a ReLU between neighbours.
struct Mlp {
  std::vector<Linear> layers;

  at::Tensor operator()(at::Tensor input) const;
};

struct LinearStart {
  Initializer weight;
  Initializer bias = constant(0);
  bool full_precision = false;
};

/// PyTorch's default for a layer with so many inputs.
Initializer by_fan_in(int64_t inputs);
Initializer xavier(int64_t inputs, int64_t outputs);

/// Declares the parameters of a module, or stacked ones of several.
class Layers {
 public:
  explicit Layers(Parameters& parameters) : parameters_(&parameters) {}

  /// What is declared in the result labels its work with `name`.
  Layers in(const std::string& name) const;
  /// Siblings that one product serves.
  Layers in_each(const std::string& parent, const std::vector<std::string>& names) const;
  /// `name`.0, `name`.1 and so on, one for each group of queries.
  Layers in_groups(const std::string& name, int64_t count) const;
  /// The same, but labels go on from this module's.
  Layers below(const std::string& name) const;

  Parameter& tensor(const std::string& name, const std::vector<int64_t>& shape,
                    const Initializer& initialize, bool full_precision = false) const;
  /// Adds rows to a parameter, under a name of their own.
  void stack_on(Parameter& parameter, const std::string& name, const std::vector<int64_t>& shape,
                const Initializer& initialize) const;
  Linear linear(int64_t inputs, int64_t outputs, const LinearStart& start) const;
  Norm norm(int64_t width, double epsilon) const;

 private:
  Parameters* parameters_;
  std::vector<std::string> paths_ = {""};
  std::string label_;
  bool is_grouped_ = false;
};

/// Without the cost of a slice's backward where there are no more rows.
at::Tensor first_rows(const at::Tensor& tensor, int64_t count);

/// Attention among the tokens of each sequence. `packed` is [sequences, tokens, channels], with
/// queries, keys and values side by side.
at::Tensor self_attention(const at::Tensor& packed, int64_t heads);

}  // namespace reprise::models::rfdetr
