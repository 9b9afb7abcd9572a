#include "models/exported/provenance.h"

#include <set>

#include "models/exported/operands.h"

namespace reprise::models::exported {
namespace {

const std::set<std::string> products = {"aten::linear", "aten::addmm", "aten::conv1d",
                                        "aten::conv2d", "aten::conv3d"};
const std::set<std::string> copies = {"aten::clone", "aten::_to_copy", "aten::pad",
                                      "aten::constant_pad_nd"};
/// Columns that are taken apart may each have a limit of their own.
const std::set<std::string> partings = {"aten::select", "aten::unbind", "aten::split",
                                        "aten::chunk", "aten::split_with_sizes"};

bool is_changed(const c10::Argument& argument) {
  // Batch and instance normalization do not declare it.
  return argument.name().starts_with("running_") ||
         (argument.alias_info() && argument.alias_info()->isWrite());
}

}  // namespace

Provenance::Provenance(Program& program, TypeOf type_of) : type_of_(std::move(type_of)) {
  for (Program::Stored& stored : program.stored) memory_of_[stored.slot] = &stored;
  for (Program::Input& input : program.inputs) {
    inputs_[input.slot] = &input;
    if (input.type.is_integer()) values_of_[input.slot] = made_from_[input.slot] = &input;
  }
}

void Provenance::follow(const c10::FunctionSchema& schema, const Arguments& arguments,
                        const Instruction& instruction) {
  if (schema.name() == "aten::sym_size") return;
  const bool is_product = products.contains(schema.name()) && !instruction.region.autocast;
  for (const c10::Argument& argument : schema.arguments()) {
    for (const Slot slot : slots_in(arguments.at(argument.name())))
      note_use(slot, argument, is_product);
  }
  if (schema.name() == "aten::embedding")
    note_limit(arguments.at("indices"), arguments.at("weight"), 0, std::nullopt);
  if (arguments.contains("ignore_index") && arguments.at("ignore_index").constant.isInt()) {
    note_limit(arguments.at("target"), arguments.at("self"), 1,
               arguments.at("ignore_index").constant.toInt());
  }
  pass_on(schema, instruction);
  note_shift(schema, arguments, instruction);
}

/// Labels are often masked before they are shifted, so this follows them through any change.
void Provenance::note_shift(const c10::FunctionSchema& schema, const Arguments& arguments,
                            const Instruction& instruction) {
  const auto source = std::ranges::find_if(instruction.arguments, [&](const Operand& operand) {
    return operand.slot && made_from_.contains(*operand.slot);
  });
  if (source == instruction.arguments.end() || instruction.results.empty()) return;
  Program::Input* input = made_from_.at(*source->slot);
  if (schema.name() == "aten::slice") {
    const c10::IValue& start = arguments.at("start").constant;
    input->is_shifted = input->is_shifted || (start.isInt() && start.toInt() == 1);
  }
  if (schema.returns().front().type()->kind() != c10::TypeKind::TensorType) return;
  for (const Slot result : slots_in(instruction.results.front())) {
    if (c10::isIntegralType(type_of_(result).element, /*includeBool=*/false))
      made_from_[result] = input;
  }
}

void Provenance::note_use(Slot slot, const c10::Argument& argument, bool is_in_product) {
  if (memory_of_.contains(slot)) {
    Program::Stored& stored = *memory_of_.at(slot);
    stored.is_written = stored.is_written || is_changed(argument);
    ++stored.uses;
    stored.uses_in_products += is_in_product;
  }
  if (inputs_.contains(slot)) inputs_.at(slot)->is_used = true;
  if (values_of_.contains(slot) && is_changed(argument)) {
    std::erase_if(values_of_, [changed = values_of_.at(slot)](const auto& known) {
      return known.second == changed;
    });
  }
}

void Provenance::note_limit(const Operand& indices, const Operand& table, size_t axis,
                            std::optional<int64_t> ignored) {
  if (!indices.slot || !values_of_.contains(*indices.slot) || !table.slot) return;
  const std::vector<Size> sizes = type_of_(*table.slot).sizes;
  if (axis >= sizes.size() || !sizes[axis].is_fixed()) return;
  // The widest, since each use may see another part of the input.
  std::optional<Limit>& limit = values_of_.at(*indices.slot)->limit;
  limit = {std::max(sizes[axis].example, limit ? limit->end : 0),
           ignored || !limit ? ignored : limit->ignored};
}

void Provenance::pass_on(const c10::FunctionSchema& schema, const Instruction& instruction) {
  if (instruction.results.empty() || instruction.arguments.empty()) return;
  const std::optional<Slot> source = instruction.arguments.front().slot;
  if (!source) return;
  const bool is_view = schema.arguments().front().alias_info() != nullptr;
  Program::Input* input = values_of_.contains(*source) ? values_of_.at(*source) : nullptr;
  for (const Slot result : slots_in(instruction.results.front())) {
    if (is_view && memory_of_.contains(*source)) memory_of_[result] = memory_of_.at(*source);
    if (input && (is_view || copies.contains(schema.name())) && !partings.contains(schema.name()))
      values_of_[result] = input;
  }
}

}  // namespace reprise::models::exported
