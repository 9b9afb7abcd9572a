#include "models/exported/shapes.h"

#include <fmt/format.h>

#include <charconv>
#include <ranges>

namespace reprise::models::exported {
namespace {

bool take_word(std::string_view& text, std::string_view word) {
  if (!text.starts_with(word)) return false;
  text.remove_prefix(word.size());
  return true;
}

bool take_integer(std::string_view& text, int64_t& value) {
  if (!take_word(text, "Integer(")) return false;
  int32_t small = 0;
  text = {std::from_chars(text.begin(), text.end(), small).ptr, text.end()};
  value = small;
  return take_word(text, ")");
}

bool take_symbol(std::string_view& text, std::string& name) {
  if (!take_word(text, "Symbol('") || !text.contains(')')) return false;
  name = text.substr(0, text.find('\''));
  text.remove_prefix(text.find(')') + 1);
  return true;
}

bool take_product(std::string_view& text, Size& size) {
  if (!take_word(text, "Mul(")) return take_symbol(text, size.symbol);
  return take_integer(text, size.scale) && take_word(text, ", ") &&
         take_symbol(text, size.symbol) && take_word(text, ")");
}

bool take_sum(std::string_view& text, Size& size) {
  if (!take_word(text, "Add(")) return take_product(text, size);
  return take_product(text, size) && take_word(text, ", ") && take_integer(text, size.offset) &&
         take_word(text, ")");
}

std::string describe_size(const Size& size) {
  if (size.is_fixed()) return std::to_string(size.example);
  if (size.scale == 0) return "any";
  if (size.scale > 1)
    return fmt::format("{}n{}", size.scale, size.offset ? fmt::format("{:+}", size.offset) : "");
  const int64_t least = std::max<int64_t>(size.least + size.offset, 1);
  if (size.most < Size().most) return fmt::format("{} to {}", least, size.most + size.offset);
  return least > 1 ? fmt::format("{} or more", least) : "any";
}

}  // namespace

Size Size::parse(std::string_view formula, int64_t example) {
  Size size{example};
  if (take_sum(formula, size) && formula.empty() && size.scale > 0 && !size.is_fixed()) return size;
  return {.example = example, .symbol = "?", .scale = 0};
}

std::string TensorType::describe() const {
  const auto words = sizes | std::views::transform(describe_size);
  return fmt::format("{}[{}]", c10::getDtypeNames(element).first, fmt::join(words, ", "));
}

bool Symbols::fit(const TensorType& type, const Shape& shape) {
  return std::ranges::equal(type.sizes, shape, [&](const Size& size, int64_t real) {
    if (size.is_fixed()) return real == size.example;
    if (size.scale == 0) return true;
    const int64_t value = (real - size.offset) / size.scale;
    return value * size.scale + size.offset == real && value >= size.least && value <= size.most &&
           values_.try_emplace(size.symbol, value).first->second == value;
  });
}

Shape Symbols::shape_of(const TensorType& type) const {
  Shape shape;
  for (const Size& size : type.sizes) {
    const auto known = values_.find(size.symbol);
    shape.push_back(size.is_fixed()          ? size.example
                    : known == values_.end() ? -1
                                             : known->second * size.scale + size.offset);
  }
  return shape;
}

}  // namespace reprise::models::exported
