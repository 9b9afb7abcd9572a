#pragma once

#include <cstdint>
#include <deque>
#include <string>
#include <string_view>
#include <vector>

namespace reprise::data {

/// A pickle as plain data. Calls are noted and never made, so no code runs.
class Pickle {
 public:
  struct Node {
    enum class Kind { other, integer, text, sequence, dictionary, global, call, persistent };

    Kind kind = Kind::other;
    int64_t integer = 0;
    std::string text;  ///< Also a global's name, with its module, and that of what is called.
    /// A sequence's items, a dictionary's keys and values in turn, or the tuple of a call or an id.
    std::vector<Node*> items;

    /// Of a dictionary; null if it has no such key.
    const Node* find(std::string_view key) const;
  };

  /// Reads protocols 2 to 5. Throws InputError.
  explicit Pickle(std::string_view bytes);
  const Node& root() const { return *stack_.back(); }

 private:
  std::string_view take(uint64_t count);
  uint64_t take_number(int bytes);
  std::string take_line();
  Node& push(Node node);
  Node* pop();
  std::vector<Node*> pop_from(size_t first);
  std::vector<Node*> pop_to_mark();
  void extend(const std::vector<Node*>& items);
  void run(uint8_t code);

  std::string_view rest_;
  std::deque<Node> nodes_;
  std::vector<Node*> stack_;
  std::vector<size_t> marks_;
  std::vector<Node*> memo_;
};

}  // namespace reprise::data
