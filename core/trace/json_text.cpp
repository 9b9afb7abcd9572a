#include "trace/json_text.h"

#include <fmt/core.h>
#include <simdjson.h>

#include <charconv>

#include "base/error.h"

namespace reprise::trace {
namespace {

constexpr size_t nowhere = std::string_view::npos;
constexpr std::string_view spaces = " \t\r\n";

char letter_at(std::string_view text, size_t at) { return at < text.size() ? text[at] : '\0'; }
size_t skip_spaces(std::string_view text, size_t at) {
  return std::min(text.find_first_not_of(spaces, at), text.size());
}

/// The closing quote of the string that opens at `at`, or the end of the text.
size_t closing_quote(std::string_view text, size_t at) {
  for (++at; at < text.size() && text[at] != '"'; ++at) at += text[at] == '\\';
  return std::min(at, text.size());
}

/// Objects inside args can follow each other too, but have no "ph" of their own.
bool starts_event(std::string_view text, size_t brace) {
  constexpr size_t farthest_key = 16 << 10;
  if (brace == 0) return false;
  const size_t comma = text.find_last_not_of(spaces, brace - 1);
  if (comma == nowhere || comma == 0 || text[comma] != ',') return false;
  if (letter_at(text, text.find_last_not_of(spaces, comma - 1)) != '}') return false;
  const std::string_view object = text.substr(brace, farthest_key);
  if (letter_at(object, skip_spaces(object, 1)) != '"') return false;
  int depth = 0;
  for (size_t at = 0; at < object.size(); ++at) {
    if (object[at] == '{') ++depth;
    if (object[at] == '}' && --depth == 0) return false;
    if (object[at] != '"') continue;
    if (depth == 1 && object.substr(at, 4) == "\"ph\"") return true;
    at = closing_quote(object, at);
  }
  return false;
}

/// Whether what follows a quote shows that it ends a value and is not part of it.
bool ends_value(std::string_view text, size_t quote, bool in_object) {
  const size_t next = skip_spaces(text, quote + 1);
  const size_t after = skip_spaces(text, next + 1);
  if (next == text.size()) return true;
  if (text[next] == (in_object ? '}' : ']')) {
    return after == text.size() || std::string_view(",]}").find(text[after]) != nowhere;
  }
  if (text[next] != ',') return false;
  if (!in_object || letter_at(text, after) == '}') return true;
  return letter_at(text, after) == '"' &&
         letter_at(text, skip_spaces(text, text.find('"', after + 1) + 1)) == ':';
}

bool is_escaped(std::string_view text, size_t quote) {
  return (quote - 1 - text.find_last_not_of('\\', quote - 1)) % 2 == 1;
}

size_t end_of_string(std::string_view text, size_t at, bool is_key, bool in_object) {
  if (is_key) return closing_quote(text, at);
  for (size_t quote = text.find('"', at + 1); quote != nowhere; quote = text.find('"', quote + 1)) {
    if (!is_escaped(text, quote) && ends_value(text, quote, in_object)) return quote;
  }
  return text.size();
}

bool has_valid_escapes(std::string_view body) {
  for (size_t at = body.find('\\'); at != nowhere; at = body.find('\\', at + 2)) {
    const char escaped = letter_at(body, at + 1);
    if (escaped != 'u' && std::string_view("\"\\/bfnrt").find(escaped) == nowhere) return false;
    const std::string_view digits = body.substr(std::min(at + 2, body.size()), 4);
    const bool is_hex =
        digits.size() == 4 && digits.find_first_not_of("0123456789abcdefABCDEF") == nowhere;
    if (escaped == 'u' && !is_hex) return false;
  }
  return true;
}

void append_string(std::string& json, std::string_view body, bool keep_escapes) {
  json += '"';
  for (size_t at = 0; at < body.size(); ++at) {
    const auto byte = static_cast<unsigned char>(body[at]);
    if (byte == '\\' && keep_escapes) {
      json += body.substr(at++, 2);
    } else if (byte == '\\' || byte == '"') {
      json += {'\\', body[at]};
    } else if (byte < 0x20) {
      json += fmt::format("\\u{:04x}", byte);
    } else if (byte < 0x80) {
      json += body[at];
    } else {
      const std::string_view letter = body.substr(at, std::countl_one(byte));
      const bool valid = simdjson::validate_utf8(letter);
      json += valid ? letter : "\uFFFD";
      if (valid) at += letter.size() - 1;
    }
  }
  json += '"';
}

bool is_literal(std::string_view word) {
  return word == "true" || word == "false" || word == "null" ||
         word.find_first_not_of("0123456789+-.eE") == nowhere;
}

}  // namespace

size_t last_event_start(std::string_view events) {
  size_t brace = events.rfind('{');
  while (brace != nowhere && !starts_event(events, brace)) {
    brace = events.substr(0, brace).rfind('{');
  }
  return brace;
}

size_t next_event_start(std::string_view events, size_t from) {
  size_t brace = events.find('{', from + 1);
  while (brace != nowhere && !starts_event(events, brace)) brace = events.find('{', brace + 1);
  return brace;
}

ArrayEnd find_array_end(std::string_view events) {
  constexpr int64_t deepest = simdjson::DEFAULT_MAX_DEPTH;
  ArrayEnd end;
  int64_t depth = 0;
  for (size_t at = 0; at < events.size(); ++at) {
    const char letter = events[at];
    if (letter == '"') at = closing_quote(events, at);
    if (letter == '{' || letter == '[') ++depth;
    if (depth > deepest) throw InputError("not a trace: it nests more than {} deep", deepest);
    if (letter == ']' && depth == 0) return {at, at};
    if ((letter == '}' || letter == ']') && --depth == 0) end.whole_events = at + 1;
  }
  return end;
}

std::string mend_json(std::string_view text) {
  std::string json;
  std::string open;
  char previous = '\0';
  for (size_t at = skip_spaces(text, 0); at < text.size(); at = skip_spaces(text, at)) {
    const char letter = text[at];
    const bool in_object = open.ends_with('{');
    if (letter == '"') {
      const size_t end = end_of_string(text, at, in_object && previous != ':', in_object);
      const std::string_view body = text.substr(at + 1, end - at - 1);
      append_string(json, body, has_valid_escapes(body));
      at = end + 1;
    } else if (std::string_view("{}[],:").find(letter) != nowhere) {
      const bool closes = letter == '}' || letter == ']';
      if (previous == ':' && (closes || letter == ',')) json += "null";
      if (previous == ',' && (closes || letter == ',')) json.pop_back();
      if (letter == '{' || letter == '[') open += letter;
      if (closes && !open.empty()) open.pop_back();
      json += text[at++];
    } else {
      std::string_view word = text.substr(at, text.find_first_of(",]}\r\n", at) - at);
      at += word.size();
      word = word.substr(0, word.find_last_not_of(spaces) + 1);
      if (is_literal(word)) {
        json += word;
      } else {
        append_string(json, word, false);
      }
    }
    previous = json.back();
  }
  return json;
}

std::optional<Nanos> parse_microseconds(std::string_view token) {
  constexpr Nanos largest = 3'000'000'000'000'000'000;
  if (token.starts_with('"')) token = token.substr(1, token.rfind('"') - 1);
  const bool negative = token.starts_with('-');
  size_t at = negative;
  unsigned __int128 digits = 0;
  int scale = 3;
  int count = 0;
  for (bool fraction = false; at < token.size(); ++at) {
    if (token[at] == '.' && !std::exchange(fraction, true)) continue;
    if (token[at] < '0' || token[at] > '9') break;
    if (++count > 30 && !fraction) return std::nullopt;
    if (count > 30) continue;
    digits = digits * 10 + (token[at] - '0');
    scale -= fraction;
  }
  if (count == 0) return std::nullopt;
  if (letter_at(token, at) == 'e' || letter_at(token, at) == 'E') {
    int16_t exponent = 0;
    at += letter_at(token, at + 1) == '+' ? 2 : 1;
    at = std::from_chars(token.data() + at, token.data() + token.size(), exponent).ptr -
         token.data();
    scale += exponent;
  }
  if (skip_spaces(token, at) != token.size()) return std::nullopt;
  for (; scale > 0 && digits <= largest; --scale) digits *= 10;
  for (; scale < 0 && digits > 0; ++scale) digits = (digits + (scale == -1 ? 5 : 0)) / 10;
  if (digits > largest) return std::nullopt;
  return negative ? -static_cast<Nanos>(digits) : static_cast<Nanos>(digits);
}

std::string json_string(std::string_view text) {
  std::string json;
  append_string(json, text, false);
  return json;
}

std::optional<std::vector<Arg>> json_members(std::string_view object) {
  thread_local simdjson::dom::parser parser;
  simdjson::dom::object members;
  if (parser.parse(object.data(), object.size()).get(members) != simdjson::SUCCESS &&
      parser.parse(simdjson::padded_string(mend_json(object))).get(members) != simdjson::SUCCESS) {
    return std::nullopt;
  }
  std::vector<Arg> result;
  for (const auto [key, value] : members)
    result.push_back({std::string(key), simdjson::minify(value)});
  return result;
}

std::string json_unquoted(std::string_view value) {
  thread_local simdjson::dom::parser parser;
  std::string_view text;
  const bool is_string = parser.parse(value.data(), value.size()).get(text) == simdjson::SUCCESS;
  return std::string(is_string ? text : value);
}

}  // namespace reprise::trace
