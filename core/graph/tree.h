#pragma once

#include <ATen/core/Tensor.h>

#include <functional>
#include <string>
#include <variant>
#include <vector>

namespace reprise::graph {

/// Nested lists and maps whose leaves are tensors, plain values or nothing.
class Tree {
 public:
  using Leaf = std::variant<std::monostate, at::Tensor, int64_t, double, std::string>;

  Tree() = default;
  /// An undefined tensor is nothing.
  Tree(at::Tensor tensor) : leaf_(tensor.defined() ? Leaf(std::move(tensor)) : Leaf()) {}
  static Tree value(Leaf leaf);
  static Tree list(std::vector<Tree> items);
  static Tree map(std::vector<std::pair<std::string, Tree>> members);

  bool is_nothing() const { return leaf_.index() == 0 && children_.empty(); }
  const Leaf& leaf() const { return leaf_; }
  const at::Tensor& tensor() const { return std::get<at::Tensor>(leaf_); }
  size_t size() const { return children_.size(); }
  const Tree& operator[](size_t index) const { return children_.at(index); }
  const Tree& operator[](const std::string& key) const;

  /// Depth first.
  std::vector<at::Tensor> tensors() const;
  /// The same structure with `change` applied to the tensors, in the order of `tensors()`.
  Tree transformed(const std::function<at::Tensor(const at::Tensor&)>& change) const;

  /// Equal for trees with the same structure, plain values, shapes, types and strides.
  std::string signature() const;
  /// Named whole numbers, then tensors: "side 384, int32[8, 257], float32[6]"
  std::string describe() const;

 private:
  void append_signature(std::string& text) const;
  void describe_numbers(std::vector<std::string>& parts) const;

  Leaf leaf_;
  std::vector<Tree> children_;
  std::vector<std::string> keys_;
};

using Function = std::function<Tree(const Tree& inputs)>;

}  // namespace reprise::graph
