#include "table.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.h"

namespace reprise::cli {

void print_table(const Rows& rows, std::string_view alignment) {
  const auto is_first_byte = [](char byte) { return (byte & 0xC0) != 0x80; };
  std::vector<ptrdiff_t> widths(alignment.size());
  for (const auto& row : rows) {
    for (size_t column = 0; column < row.size(); ++column) {
      widths[column] = std::max(widths[column], std::ranges::count_if(row[column], is_first_byte));
    }
  }
  for (const auto& row : rows) {
    std::string line;
    for (size_t column = 0; column < row.size(); ++column) {
      line += fmt::format(fmt::runtime(alignment[column] == '<' ? "{:<{}}  " : "{:>{}}  "),
                          printable(row[column]), std::max<ptrdiff_t>(widths[column], 1));
    }
    fmt::print("{}\n", line.substr(0, line.find_last_not_of(' ') + 1));
  }
}

}  // namespace reprise::cli
