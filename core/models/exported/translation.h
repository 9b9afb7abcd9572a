#pragma once

#include "models/exported/archive.h"
#include "models/exported/program.h"

namespace reprise::models::exported {

/// In validation, dropout is off and normalization uses its running statistics.
enum class Purpose { training, validation };

/// The archive's graph for `device`, wherever it was exported. Throws InputError.
Program translate(const Archive& archive, at::Device device, Purpose purpose);

}  // namespace reprise::models::exported
