#pragma once

#include "data/safetensors.h"
#include "models/exported/program.h"
#include "models/parameter.h"

namespace reprise::models::exported {

class Archive;
struct Payload;

/// An exported model's tensors. Those that change are parameters for the trainer to allocate, and
/// the others lie here. Tied weights are one tensor.
class State {
 public:
  /// Reads the tensors that never change. Throws InputError.
  State(const Archive& archive, const Program& program);
  /// Lets another program of the same model run on these tensors. Throws InputError.
  void share_with(const Archive& archive, const Program& program);

  Parameters& parameters() { return parameters_; }
  std::map<std::string, at::Tensor> fixed_tensors() const;
  bool is_outside_state_dict(const std::string& name) const;
  /// A state dict may have a tied weight under any of its names. Throws InputError.
  void rename_as_in_checkpoints(data::TensorFile& weights, const std::string& file) const;
  /// What `write_state_dict` needs beside a checkpoint's tensors.
  std::map<std::string, std::string> metadata() const;

  /// Without gradients, the program changes only copies.
  std::vector<at::Tensor> run(const Program& program, const std::vector<at::Tensor>& inputs,
                              at::ScalarType precision) const;

 private:
  struct Entry {
    std::string name;  ///< In checkpoints.
    at::ScalarType type = at::kFloat;
    Shape shape;
    bool in_state_dict = false;
    Parameter* parameter = nullptr;
    at::Tensor fixed;
  };

  Entry& add(const std::string& name, const Payload& payload, bool is_written, at::Device device);
  void bind(const Program& program, std::vector<Entry*> entries);

  Parameters parameters_;
  std::deque<Entry> entries_;
  std::map<std::string, Entry*> named_;
  std::map<const Program*, std::vector<Entry*>> bound_;
};

/// The values that training changes, with tied weights counted once.
int64_t count_parameters(const Archive& archive);

/// Writes the weights of a run or a checkpoint under the names and in the types of the module that
/// was exported. Returns false if they are not an exported model's. Throws InputError.
bool write_state_dict(const std::string& weights, const std::string& file);

}  // namespace reprise::models::exported
