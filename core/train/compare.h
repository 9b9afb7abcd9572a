#pragma once

#include <filesystem>

#include "train/trainer.h"

/// Both run steps of their own and then put the trainer back as it was. No step may be in flight.
namespace reprise::train {

/// Runs the same batches eagerly, eagerly again and replayed. Its traces go into `folder`.
run::CompareEvent compare(Trainer& trainer, const std::filesystem::path& folder);

/// Lists what would block capture.
run::CheckEvent check(Trainer& trainer);

}  // namespace reprise::train
