#pragma once

#include "models/exported/operators.h"
#include "models/exported/shapes.h"

namespace reprise::models::exported {

/// Where a value lies while a program runs.
using Slot = size_t;

/// An argument or a result: a slot, a list that has slots in it, or else a constant.
struct Operand {
  c10::IValue constant;
  std::optional<Slot> slot;
  c10::TypeKind kind = c10::TypeKind::AnyType;  ///< What the slot's value is passed as.
  std::vector<Operand> items;
  c10::TypePtr item_type;
};

/// What `with torch.no_grad()` and `with torch.autocast()` set.
struct Region {
  bool has_gradients = true;
  std::optional<at::ScalarType> autocast;  ///< fp32 turns it off; nothing leaves it to the run.
};

struct Instruction {
  std::string name;
  Call call;
  std::vector<Operand> arguments, results;
  std::vector<std::string> modules;  ///< From the outermost, each named within the one before.
  Region region;
  /// For a branch: the instructions to leave out if the call gives false.
  std::optional<size_t> skip;
  std::vector<Slot> last_uses;
};

/// The values that an index may have: 0 to `end` - 1, and `ignored`.
struct Limit {
  int64_t end = 0;
  std::optional<int64_t> ignored;
};

/// An exported graph as a flat list of calls.
struct Program {
  /// A parameter, buffer or constant.
  struct Stored {
    std::string name;
    Slot slot = 0;
    bool is_written = false;
    int uses = 0;
    int uses_in_products = 0;  ///< Those in which autocast rounds it.
  };
  struct Input {
    std::string name;
    Slot slot = 0;
    TensorType type;
    std::optional<Limit> limit;  ///< If it indexes an embedding or names classes.
    bool is_used = false;
    bool is_shifted = false;  ///< Whether the model drops its first position.
  };
  struct Output {
    std::string name;
    Slot slot = 0;
    TensorType type;
  };

  /// Takes a tensor for each of `stored` and `inputs`, and gives one for each of `outputs`. Below
  /// fp32 it runs under autocast. Throws InputError, which names the operator that fails.
  std::vector<at::Tensor> run(const std::vector<at::Tensor>& stored_tensors,
                              const std::vector<at::Tensor>& input_tensors,
                              at::ScalarType precision) const;

  std::string file;
  at::Device device = at::kCPU;
  std::vector<Stored> stored;
  std::vector<Input> inputs;
  std::vector<Output> outputs;
  std::vector<Instruction> instructions;
  size_t slot_count = 0;
  /// Whether it was exported in training mode; nothing if no operator tells.
  std::optional<bool> is_in_training;
  /// The first operator whose random numbers no argument turns off, and its module.
  std::string always_random;
};

}  // namespace reprise::models::exported
