#include "data/unpickle.h"

#include <cstring>

#include "base/error.h"

namespace reprise::data {
namespace {

using NodeKind = Pickle::Node::Kind;

constexpr size_t most_nodes = 5'000'000;

void require_sound(bool condition) {
  if (!condition) throw InputError("its pickle is damaged");
}

}  // namespace

const Pickle::Node* Pickle::Node::find(std::string_view key) const {
  for (size_t at = 0; kind == Kind::dictionary && at + 1 < items.size(); at += 2) {
    if (items[at]->text == key) return items[at + 1];
  }
  return nullptr;
}

Pickle::Pickle(std::string_view bytes) : rest_(bytes) {
  for (uint8_t code = take_number(1); code != '.'; code = take_number(1)) run(code);
  require_sound(!stack_.empty());
}

std::string_view Pickle::take(uint64_t count) {
  require_sound(count <= rest_.size());
  const std::string_view taken = rest_.substr(0, count);
  rest_.remove_prefix(count);
  return taken;
}

uint64_t Pickle::take_number(int bytes) {
  uint64_t number = 0;
  std::memcpy(&number, take(bytes).data(), bytes);
  return number;
}

std::string Pickle::take_line() {
  std::string line(take(rest_.find('\n')));
  take(1);
  return line;
}

Pickle::Node& Pickle::push(Node node) {
  if (nodes_.size() == most_nodes)
    throw InputError("its pickle has more than {} objects", most_nodes);
  return *stack_.emplace_back(&nodes_.emplace_back(std::move(node)));
}

Pickle::Node* Pickle::pop() { return pop_from(stack_.size() - 1).front(); }

std::vector<Pickle::Node*> Pickle::pop_from(size_t first) {
  require_sound(first <= stack_.size());
  std::vector<Node*> items(stack_.begin() + static_cast<ptrdiff_t>(first), stack_.end());
  stack_.resize(first);
  return items;
}

std::vector<Pickle::Node*> Pickle::pop_to_mark() {
  require_sound(!marks_.empty());
  const size_t first = marks_.back();
  marks_.pop_back();
  return pop_from(first);
}

void Pickle::extend(const std::vector<Node*>& items) {
  require_sound(!stack_.empty());
  stack_.back()->items.insert(stack_.back()->items.end(), items.begin(), items.end());
}

/// The codes are those of Python's pickletools.
void Pickle::run(uint8_t code) {
  const auto integer = [&](int64_t value) { push({NodeKind::integer, value}); };
  const auto text = [&](int length_bytes) {
    push({.kind = NodeKind::text, .text = std::string(take(take_number(length_bytes)))});
  };
  const auto remember = [&](uint64_t slot) {
    require_sound(!stack_.empty() && slot < most_nodes);
    memo_.resize(std::max<size_t>(memo_.size(), slot + 1));
    memo_[slot] = stack_.back();
  };
  const auto recall = [&](uint64_t slot) {
    require_sound(slot < memo_.size() && memo_[slot]);
    stack_.push_back(memo_[slot]);
  };
  const auto name_of = [](const Node* node) { return node->text.substr(0, 200); };
  // clang-format off
  switch (code) {
    case 0x80: take(1); break;
    case 0x95: take(8); break;
    case '(': marks_.push_back(stack_.size()); break;
    case 'N': push({}); break;
    case 'G': take(8); push({}); break;
    case 0x8A: take(take_number(1)); push({}); break;
    case 0x88: case 0x89: integer(code == 0x88); break;
    case 'K': integer(static_cast<int64_t>(take_number(1))); break;
    case 'M': integer(static_cast<int64_t>(take_number(2))); break;
    case 'J': integer(static_cast<int32_t>(take_number(4))); break;
    case 'U': case 'C': case 0x8C: text(1); break;
    case 'X': case 'T': case 'B': text(4); break;
    case ')': case ']': case 0x8F: push({NodeKind::sequence}); break;
    case '}': push({NodeKind::dictionary}); break;
    case 't': case 0x91: push({.kind = NodeKind::sequence, .items = pop_to_mark()}); break;
    case 0x85: case 0x86: case 0x87:
      push({.kind = NodeKind::sequence, .items = pop_from(stack_.size() - (code - 0x84))}); break;
    case 'a': extend({pop()}); break;
    case 's': extend(pop_from(stack_.size() - 2)); break;
    case 'e': case 'u': case 0x90: extend(pop_to_mark()); break;
    case 'q': remember(take_number(1)); break;
    case 'r': remember(take_number(4)); break;
    case 0x94: remember(memo_.size()); break;
    case 'h': recall(take_number(1)); break;
    case 'j': recall(take_number(4)); break;
    case 'b': pop(); break;
    case 'Q': push({.kind = NodeKind::persistent, .items = {pop()}}); break;
    // clang-format on
    case 'c': {
      const std::string module = take_line();
      push({.kind = NodeKind::global, .text = module + "." + take_line()});
      break;
    }
    case 0x93: {
      const std::vector<Node*> names = pop_from(stack_.size() - 2);
      push({.kind = NodeKind::global, .text = name_of(names[0]) + "." + name_of(names[1])});
      break;
    }
    case 'R':
    case 0x81: {
      const std::vector<Node*> call = pop_from(stack_.size() - 2);
      const bool is_dictionary = call[0]->text == "collections.OrderedDict";
      push(is_dictionary
               ? Node{NodeKind::dictionary}
               : Node{.kind = NodeKind::call, .text = name_of(call[0]), .items = {call[1]}});
      break;
    }
    default:
      throw InputError("its pickle has the unknown code {:#x}", code);
  }
}

}  // namespace reprise::data
