#pragma once

#include <string>
#include <vector>

namespace reprise::cli {

using Rows = std::vector<std::vector<std::string>>;

/// Prints to standard output. `alignment` has '<' or '>' for each column.
void print_table(const Rows& rows, std::string_view alignment);

}  // namespace reprise::cli
