#pragma once

#include <string>

#include "trace/batch.h"

namespace reprise::trace {

/// Parses events that are separated by commas. Invalid JSON costs at most the event that holds it.
Batch parse_events(std::string& events);

}  // namespace reprise::trace
