#include "data/weights.h"

#include <ATen/ops/tensor.h>

#include "base/error.h"
#include "base/files.h"
#include "base/text.h"
#include "run/run_folder.h"

namespace reprise::data {

bool is_training_state(const std::string& name) {
  return name.starts_with("optimizer.") || name.starts_with("ema.") || name.starts_with("random.");
}

TensorFile read_weights(const std::filesystem::path& source) {
  std::filesystem::path file = source;
  // The last that is there counts. An export in a run folder may be older than its checkpoints.
  for (const std::filesystem::path name : {std::string_view("model.safetensors"),
                                           run::last_checkpoint_name, run::best_checkpoint_name}) {
    if (is_directory(source) && exists(source / name)) file = source / name;
  }
  if (is_directory(file)) throw InputError("{}: holds no checkpoint", source.string());
  TensorFile content = MappedFile(file).bytes().starts_with("PK\x03\x04") ? read_libreyolo(file)
                                                                          : read_safetensors(file);
  // In any other file, such names are the model's own.
  const bool is_checkpoint =
      content.metadata.contains("format_version") && content.metadata.contains("model");
  if (!is_checkpoint) return content;
  // Where a run keeps an average, that is what it validates.
  for (auto& [name, tensor] : content.tensors) {
    if (content.tensors.contains("ema." + name)) tensor = content.tensors.at("ema." + name);
  }
  std::erase_if(content.tensors, [](const auto& named) { return is_training_state(named.first); });
  return content;
}

std::vector<std::string> classes_of(const TensorFile& weights) {
  const auto lines = weights.metadata.find("classes");
  return split(lines == weights.metadata.end() ? "" : lines->second, "\n");
}

void select_class_rows(TensorFile& weights, const std::vector<int64_t>& rows) {
  for (auto& [name, tensor] : weights.tensors) {
    if (name.contains("class_embed.") && tensor.dim() > 0 && tensor.size(0) > 0)
      tensor = tensor.index_select(0, at::tensor(rows).remainder(tensor.size(0)));
  }
}

}  // namespace reprise::data
