#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace reprise::run {

struct LibTorchSearch {
  std::optional<std::filesystem::path> folder;  ///< Holds include/ and lib/.
  std::vector<std::string> misfits;             ///< Those that were found and do not fit, in words.
};

/// For an installed Reprise, which has no LibTorch of its own. Looks in REPRISE_LIBTORCH, in the
/// active virtual or conda environment, where `how_to_get_libtorch` puts it, and at python3's.
LibTorchSearch find_libtorch();

std::string how_to_get_libtorch();

}  // namespace reprise::run
