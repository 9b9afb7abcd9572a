#include "base/text.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

namespace reprise {
namespace {

size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : from) {
    size_t diagonal = row[0]++;
    for (size_t column = 1; column <= to.size(); ++column) {
      const size_t replaced = diagonal + (letter == to[column - 1] ? 0 : 1);
      diagonal = row[column];
      row[column] = std::min({replaced, row[column] + 1, row[column - 1] + 1});
    }
  }
  return row.back();
}

/// Three significant digits in the largest of the units, each 1000 times the last, that fits.
std::string in_units(int64_t amount, const std::array<std::string_view, 4>& units) {
  auto value = static_cast<double>(amount);
  size_t unit = 0;
  for (; std::abs(value) >= 999.5 && unit + 1 < units.size(); ++unit) value /= 1000;
  const double size = std::abs(value);
  const int decimals = unit == 0 || size >= 99.95 ? 0 : size >= 9.995 ? 1 : 2;
  return fmt::format("{:.{}f} {}", value, decimals, units[unit]);
}

}  // namespace

std::string lowercase(std::string_view text) {
  std::string result(text);
  for (char& letter : result) {
    if (letter >= 'A' && letter <= 'Z') letter += 'a' - 'A';
  }
  return result;
}

std::string_view trimmed(std::string_view text) {
  constexpr std::string_view blanks = " \t\r\n";
  const size_t first = text.find_first_not_of(blanks);
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(blanks) - first + 1);
}

std::vector<std::string> split(std::string_view text, std::string_view separators) {
  std::vector<std::string> pieces;
  for (size_t start = 0; start < text.size();) {
    const size_t end = std::min(text.find_first_of(separators, start), text.size());
    const std::string_view piece = trimmed(text.substr(start, end - start));
    if (!piece.empty()) pieces.emplace_back(piece);
    start = end + 1;
  }
  return pieces;
}

std::string suggestion(std::string_view word, const std::vector<std::string>& candidates) {
  const std::string wanted = lowercase(word);
  const std::string* nearest = nullptr;
  size_t least = std::max<size_t>(2, wanted.size() / 3) + 1;
  for (const std::string& candidate : candidates) {
    const bool overlaps = std::min(wanted.size(), candidate.size()) >= 4 &&
                          (candidate.contains(wanted) || wanted.contains(candidate));
    const size_t distance = std::min(edit_distance(wanted, candidate), overlaps ? 2 : least);
    if (distance < least) {
      least = distance;
      nearest = &candidate;
    }
  }
  return nearest ? fmt::format("; did you mean '{}'?", *nearest) : "";
}

std::string printable(std::string_view text) {
  std::string result(text);
  const auto is_control = [](unsigned char byte) {
    return (byte < ' ' && byte != '\n') || byte == 0x7f;
  };
  std::ranges::replace_if(result, is_control, '?');
  return result;
}

std::string shell_quoted(std::string_view text) {
  std::string word = "'";
  for (const char letter : text) word += letter == '\'' ? R"('\'')" : std::string(1, letter);
  return word + "'";
}

std::string format_count(int64_t count) {
  std::string digits = std::to_string(count);
  const int first = count < 0 ? 1 : 0;
  for (int at = static_cast<int>(digits.size()) - 3; at > first; at -= 3) digits.insert(at, ",");
  return digits;
}

std::string format_bytes(int64_t bytes) { return in_units(bytes, {"B", "kB", "MB", "GB"}); }

std::string format_nanoseconds(int64_t duration) {
  return in_units(duration, {"ns", "µs", "ms", "s"});
}

std::string format_change(int64_t duration) {
  return (duration > 0 ? "+" : duration < 0 ? "−" : "") + format_nanoseconds(std::abs(duration));
}

std::string format_share(double share) { return fmt::format("{:.1f} %", 100 * share); }

std::string format_clock(double seconds) {
  const int64_t whole = std::llround(seconds);
  if (whole < 3600) return fmt::format("{}:{:02}", whole / 60, whole % 60);
  return fmt::format("{}:{:02}:{:02}", whole / 3600, whole / 60 % 60, whole % 60);
}

}  // namespace reprise
