#pragma once

#include <filesystem>
#include <string>

#include "run/options.h"

namespace reprise::run {

/// The version of config.yaml, and with it of the run folder, that this build writes.
inline constexpr int format_version = 1;

/// Reads a YAML config. Relative paths in it are taken from the file's folder. Throws InputError,
/// which names the file, the line and the cause.
Settings read_config(const std::filesystem::path& file);

std::string to_yaml(const Settings& settings);

}  // namespace reprise::run
