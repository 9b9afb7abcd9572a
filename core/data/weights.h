#pragma once

#include "data/safetensors.h"

/// Weights in any of their forms. A detector's metadata has "model", "image_size" and "classes",
/// the last with one name a line.
namespace reprise::data {

/// Takes a safetensors file, a LibreYOLO file or a run folder. Throws InputError.
TensorFile read_weights(const std::filesystem::path& source);

TensorFile read_libreyolo(const std::filesystem::path& file);
void write_libreyolo(const std::filesystem::path& file, const TensorFile& weights);

}  // namespace reprise::data
