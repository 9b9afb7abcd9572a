#pragma once

#include "models/exported/program.h"

namespace reprise::models::exported {

/// An operator's arguments by name.
using Arguments = std::map<std::string, Operand>;

/// Follows stored tensors and inputs through a program's calls, and notes in the program what is
/// done with each.
class Provenance {
 public:
  using TypeOf = std::function<TensorType(Slot)>;

  /// The program has its stored tensors and inputs.
  Provenance(Program& program, TypeOf type_of);

  void follow(const c10::FunctionSchema& schema, const Arguments& arguments,
              const Instruction& instruction);

 private:
  void note_use(Slot slot, const c10::Argument& argument, bool is_in_product);
  void note_limit(const Operand& indices, const Operand& table, size_t axis,
                  std::optional<int64_t> ignored);
  void pass_on(const c10::FunctionSchema& schema, const Instruction& instruction);
  void note_shift(const c10::FunctionSchema& schema, const Arguments& arguments,
                  const Instruction& instruction);

  TypeOf type_of_;
  std::map<Slot, Program::Input*> inputs_;
  std::map<Slot, Program::Stored*> memory_of_;  ///< Also for views.
  std::map<Slot, Program::Input*> values_of_;   ///< Also for views and copies.
  std::map<Slot, Program::Input*> made_from_;   ///< Also for integers that are computed from one.
};

}  // namespace reprise::models::exported
