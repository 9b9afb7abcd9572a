#pragma once

#include "run/run_link.h"

namespace reprise::run {

/// Copies a run's config, its events and the files that those name into a new `folder`, which
/// appears whole or not at all. Throws Error.
void copy_run(RunLink& link, const std::filesystem::path& folder);

}  // namespace reprise::run
