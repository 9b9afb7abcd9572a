#include "graph/tree.h"

#include <fmt/format.h>

namespace reprise::graph {

Tree Tree::value(Leaf leaf) {
  Tree tree;
  tree.leaf_ = std::move(leaf);
  return tree;
}

Tree Tree::list(std::vector<Tree> items) {
  Tree tree;
  tree.children_ = std::move(items);
  return tree;
}

Tree Tree::map(std::vector<std::pair<std::string, Tree>> members) {
  Tree tree;
  for (auto& [key, child] : members) {
    tree.keys_.push_back(std::move(key));
    tree.children_.push_back(std::move(child));
  }
  return tree;
}

const Tree& Tree::operator[](const std::string& key) const {
  const auto found = std::ranges::find(keys_, key);
  if (found == keys_.end()) throw std::out_of_range("the tree has no member " + key);
  return children_[found - keys_.begin()];
}

std::vector<at::Tensor> Tree::tensors() const {
  if (std::holds_alternative<at::Tensor>(leaf_)) return {tensor()};
  std::vector<at::Tensor> all;
  for (const Tree& child : children_) all.append_range(child.tensors());
  return all;
}

Tree Tree::transformed(const std::function<at::Tensor(const at::Tensor&)>& change) const {
  if (std::holds_alternative<at::Tensor>(leaf_)) return change(tensor());
  Tree tree = value(leaf_);
  tree.keys_ = keys_;
  for (const Tree& child : children_) tree.children_.push_back(child.transformed(change));
  return tree;
}

void Tree::append_signature(std::string& text) const {
  const auto out = std::back_inserter(text);
  fmt::format_to(out, "({}:", leaf_.index());
  if (const auto* tensor = std::get_if<at::Tensor>(&leaf_)) {
    fmt::format_to(out, "{}[{}][{}]", static_cast<int>(tensor->scalar_type()),
                   fmt::join(tensor->sizes(), ","), fmt::join(tensor->strides(), ","));
  }
  if (const auto* whole = std::get_if<int64_t>(&leaf_)) fmt::format_to(out, "{}", *whole);
  if (const auto* real = std::get_if<double>(&leaf_)) fmt::format_to(out, "{}", *real);
  if (const auto* word = std::get_if<std::string>(&leaf_)) {
    fmt::format_to(out, "{}:{}", word->size(), *word);
  }
  for (const std::string& key : keys_) fmt::format_to(out, "{}:{}", key.size(), key);
  for (const Tree& child : children_) child.append_signature(text);
  text += ')';
}

std::string Tree::signature() const {
  std::string text;
  append_signature(text);
  return text;
}

void Tree::describe_numbers(std::vector<std::string>& parts) const {
  for (size_t index = 0; index < children_.size(); ++index) {
    const auto* whole = std::get_if<int64_t>(&children_[index].leaf_);
    if (whole && !keys_.empty())
      parts.insert(parts.begin(), fmt::format("{} {}", keys_[index], *whole));
    children_[index].describe_numbers(parts);
  }
}

std::string Tree::describe() const {
  std::vector<std::string> parts;
  for (const at::Tensor& tensor : tensors()) {
    parts.push_back(fmt::format("{}[{}]", c10::getDtypeNames(tensor.scalar_type()).first,
                                fmt::join(tensor.sizes(), ", ")));
  }
  describe_numbers(parts);
  return fmt::to_string(fmt::join(parts, ", "));
}

}  // namespace reprise::graph
