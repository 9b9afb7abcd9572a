#pragma once

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "data/zip_reader.h"
#include "models/exported/shapes.h"

namespace reprise::models::exported {

using Json = nlohmann::json;

/// A parameter, buffer or constant in the archive.
struct Payload {
  /// Onto the host. Throws InputError.
  at::Tensor read() const;

  std::string file;
  std::shared_ptr<const data::ZipReader> zip;
  std::string record;
  at::ScalarType type = at::kFloat;
  Shape shape, strides;
  int64_t offset = 0;
  bool requires_grad = false;
  bool in_state_dict = false;
};

/// A .pt2 file. Its pickles and its Python text are never read.
class Archive {
 public:
  /// Reads the graph and the list of tensors. Throws InputError.
  explicit Archive(std::string file);

  const std::string& file() const { return file_; }
  const Json& graph_module() const { return program_.at("graph_module"); }
  const std::map<std::string, Payload>& payloads() const { return payloads_; }
  /// From the schema's TensorMeta.
  TensorType type_of(const Json& meta) const;

 private:
  Json read_json(const std::string& name) const;
  void list_payloads(const std::string& folder, const std::string& list, bool in_state_dict);

  std::string file_;
  std::shared_ptr<const data::ZipReader> zip_;
  Json program_;
  std::map<std::string, Payload> payloads_;
  double claimed_values_ = 0;
};

/// From the schema's number for it.
at::ScalarType element_type(const Json& code);

/// Calls `work`, and puts `file` before what it finds wrong.
template <typename Work>
auto naming_file(const std::string& file, Work work) {
  try {
    return work();
  } catch (const InputError& error) {
    throw InputError("{}: {}", file, error.what());
  } catch (const Json::exception& error) {
    throw InputError("{}: its JSON is damaged: {:.300}", file, error.what());
  }
}

}  // namespace reprise::models::exported
