#pragma once

#include <optional>

#include "graph/operator_hook.h"
#include "run/event.h"

namespace reprise::graph {

/// Why a graph on `device` could not hold this call, with the open module and phase.
std::optional<run::Blocker> blocker_of(const OperatorCall& call, at::Device device);

}  // namespace reprise::graph
