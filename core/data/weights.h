#pragma once

#include "data/safetensors.h"

/// Weights in any of their forms. A detector's metadata has "model", "image_size" and "classes",
/// the last with one name a line.
namespace reprise::data {

/// Takes a safetensors file, a LibreYOLO file or a run folder. Throws InputError.
TensorFile read_weights(const std::filesystem::path& source);
/// Whether `read_weights` leaves a tensor of this name out.
bool is_no_weight(const std::string& name);

TensorFile read_libreyolo(const std::filesystem::path& file);
void write_libreyolo(const std::filesystem::path& file, const TensorFile& weights);

}  // namespace reprise::data
