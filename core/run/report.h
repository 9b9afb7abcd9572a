#pragma once

#include <string>
#include <vector>

#include "run/event.h"

/// Results in words, the same for the window and the command line.
namespace reprise::run {

/// The result in one sentence, such as "Replay is 4.1× faster and gives identical results."
std::string verdict(const CompareEvent& comparison);
std::string verdict(const CheckEvent& check);

/// The first row holds the headings.
using Table = std::vector<std::vector<std::string>>;
Table cost_table(const CompareEvent& comparison);
Table difference_table(const CompareEvent& comparison);
Table blocker_table(const CheckEvent& check);

}  // namespace reprise::run
