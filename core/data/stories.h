#pragma once

#include <string>

namespace reprise::data {

/// A megabyte of short tales from a small grammar, the same each time: text that needs no download.
std::string generate_stories();

}  // namespace reprise::data
