#pragma once

#include "data/safetensors.h"

/// Weights in any of their forms. A detector's metadata has "model", "image_size" and "classes",
/// the last with one name a line.
namespace reprise::data {

/// Takes a safetensors file, a LibreYOLO file or a run folder. Throws InputError.
TensorFile read_weights(const std::filesystem::path& source);
/// Whether a checkpoint keeps this name for what is no weight. `read_weights` leaves those out.
bool is_training_state(const std::string& name);

/// The names in the metadata's "classes", if it has them.
std::vector<std::string> classes_of(const TensorFile& weights);

/// Keeps these rows of each of RF-DETR's class heads, counting past a head's end from its start.
void select_class_rows(TensorFile& weights, const std::vector<int64_t>& rows);

TensorFile read_libreyolo(const std::filesystem::path& file);
void write_libreyolo(const std::filesystem::path& file, const TensorFile& weights);

}  // namespace reprise::data
