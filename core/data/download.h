#pragma once

#include <filesystem>

#include "run/detection.h"

namespace reprise::data {

/// A file of a model on Hugging Face, or on the hub that HF_ENDPOINT names. It is fetched once and
/// then kept in the cache. Throws InputError.
std::filesystem::path fetch_from_hub(const std::string& repository, const std::string& file,
                                     const run::OnProgress& progress);

}  // namespace reprise::data
