#pragma once

#include <filesystem>

#include "run/detection.h"

namespace reprise::data {

/// Writes the picture as a JPEG, with the boxes that were found and their names.
void write_drawing(const std::filesystem::path& file, const run::Picture& picture,
                   const std::vector<std::string>& classes);

}  // namespace reprise::data
