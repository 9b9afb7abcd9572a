#pragma once

#include <memory>
#include <string>

#include "run/engine.h"

namespace reprise::remote {

/// Answers one window over standard input and output, about the run in `folder` if one is named.
/// A run that the window starts goes on when the connection ends, and this returns after it.
void serve(std::shared_ptr<run::Engine> engine, const std::string& folder);

}  // namespace reprise::remote
