#pragma once

#include <ATen/core/Tensor.h>

#include <filesystem>
#include <map>
#include <string>

namespace reprise::data {

struct TensorFile {
  std::map<std::string, at::Tensor> tensors;  ///< On the host.
  std::map<std::string, std::string> metadata;
};

/// The tensors are read-only views of the mapped file. Throws InputError.
TensorFile read_safetensors(const std::filesystem::path& path);

/// The file appears whole or not at all.
void write_safetensors(const std::filesystem::path& path, const TensorFile& content);

}  // namespace reprise::data
