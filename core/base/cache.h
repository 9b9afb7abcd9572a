#pragma once

#include <filesystem>
#include <functional>

namespace reprise {

/// Reprise's folder in the user's cache. It is made if need be.
std::filesystem::path cache_folder();

/// `name` in the cache. If it is not there, `make` writes it, as a file or a folder, at a path that
/// takes its place only once `make` has returned.
std::filesystem::path cached(const std::string& name,
                             const std::function<void(const std::filesystem::path&)>& make);

}  // namespace reprise
