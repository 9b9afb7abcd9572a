#pragma once

#include <string>

namespace reprise::testing {

/// The path of a file that tests/reference/exported_cases.py writes. The build folder keeps them
/// until that script changes.
std::string exported_case(const std::string& name);

}  // namespace reprise::testing
