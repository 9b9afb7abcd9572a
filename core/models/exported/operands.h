#pragma once

#include "models/exported/archive.h"
#include "models/exported/program.h"

namespace reprise::models::exported {

/// Gives the slot of a value, by its name in the graph.
using SlotOf = std::function<Slot(const std::string& name)>;

/// From the schema's Argument, whatever its type. Throws InputError.
Operand read_operand(const Json& argument, const SlotOf& slot_of);

/// `operand` in the form that an operator takes it as `argument`. Throws InputError.
Operand fit_operand(Operand operand, const c10::Argument& argument);

/// Those of the operand and its items.
std::vector<Slot> slots_in(const Operand& operand);

}  // namespace reprise::models::exported
