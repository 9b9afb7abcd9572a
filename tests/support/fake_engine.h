#pragma once

#include "run/engine.h"

namespace reprise::testing {

/// Trains nothing, at a thousand steps a second. Its one model is "fake". The data "missing" is bad
/// input, "uncapturable" falls back until a retry, and "fatal" loses the GPU at step 5.
std::shared_ptr<run::Engine> fake_engine();

}  // namespace reprise::testing
