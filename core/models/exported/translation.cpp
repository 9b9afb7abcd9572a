#include "models/exported/translation.h"

#include <fmt/format.h>

#include <ranges>

#include "base/text.h"
#include "models/exported/operands.h"
#include "models/exported/provenance.h"

namespace reprise::models::exported {
namespace {

constexpr int deepest_nesting = 32;

void require_shallow(int depth) {
  if (depth > deepest_nesting) throw InputError("it nests deeper than {}", deepest_nesting);
}

/// The paths of a pytree's leaves, such as "loss" or "parts.0".
void add_leaf_names(const Json& tree, const Json& tuple_fields, const std::string& path, int depth,
                    std::vector<std::string>& names) {
  require_shallow(depth);
  if (tree.at("type").is_null()) return names.push_back(path.empty() ? "output" : path);
  const Json& context = tree.at("context");
  const std::string text = context.is_string() ? context.get<std::string>() : "";
  const Json listed = Json::parse(text, nullptr, false);
  const Json& keys = tuple_fields.contains(text) ? tuple_fields.at(text).at("field_names") : listed;
  const Json& children = tree.at("children_spec");
  for (size_t index = 0; index < children.size(); ++index) {
    const bool is_named =
        keys.is_array() && keys.size() == children.size() && keys[index].is_string();
    const std::string key = is_named ? keys[index].get<std::string>() : std::to_string(index);
    add_leaf_names(children.at(index), tuple_fields,
                   !path.empty() ? fmt::format("{}.{}", path, key)
                   : is_named    ? key
                                 : "output_" + key,
                   depth + 1, names);
  }
}

std::vector<std::string> output_names(const Json& module) {
  const Json spec = Json::parse(
      module.at("module_call_graph").at(0).at("signature").at("out_spec").get<std::string>());
  std::vector<std::string> names;
  add_leaf_names(spec.at(1), module.at("treespec_namedtuple_fields"), "", 0, names);
  return names;
}

/// Where a node was called.
struct Place {
  std::vector<std::string> modules;
  std::string path;
  std::string type;  ///< The innermost module's class.
  Region region;
  int depth = 0;

  /// From "key,path,class;key,path,class", with the outermost first.
  void enter(const std::string& module_stack) {
    if (module_stack.starts_with("_empty_nn_module_stack")) return;
    modules.clear();
    path.clear();
    for (const std::string& entry : split(module_stack, ";")) {
      const size_t first = entry.find(',') + 1;
      const std::string inner = entry.substr(first, entry.rfind(',') - first);
      if (inner.empty() || inner == path) continue;
      // A module may call one that lies elsewhere.
      if (!inner.starts_with(path + ".")) modules.clear();
      modules.push_back(modules.empty() ? inner : inner.substr(path.size() + 1));
      path = inner;
      type = entry.substr(entry.rfind(',') + 1);
    }
  }
};

/// What is wrong with a node, with the node named.
class NodeError : public InputError {
 public:
  using InputError::InputError;
};

class Translator {
 public:
  Translator(const Archive& archive, at::Device device, Purpose purpose)
      : archive_(archive), validates_(purpose == Purpose::validation) {
    program_.file = archive.file();
    program_.device = device;
  }

  Program translate() && {
    const Json& module = archive_.graph_module();
    Names names{module.at("graph")};
    for (const Json& spec : module.at("signature").at("input_specs")) add_input(spec, names);
    provenance_.emplace(program_, [this](Slot slot) { return type_of(slot); });
    const Json& output_specs = module.at("signature").at("output_specs");
    const std::map<std::string, Slot> updated = set_updated_aside(output_specs, names);
    add_nodes(names, {});
    add_outputs(output_specs, updated, names);
    note_last_uses();
    return std::move(program_);
  }

 private:
  /// The values of one graph. Regions and branches are graphs of their own.
  struct Names {
    const Json& graph;
    std::map<std::string, Slot> slots;
  };

  Slot define(const std::string& name, Names& names) {
    const Json& metas = names.graph.at("tensor_values");
    metas_.push_back(metas.contains(name) ? &metas.at(name) : nullptr);
    return names.slots[name] = program_.slot_count++;
  }

  TensorType type_of(Slot slot) const {
    if (!metas_[slot]) throw InputError("a tensor has no type");
    return archive_.type_of(*metas_[slot]);
  }

  static Operand read(const Json& argument, const Names& names) {
    return read_operand(argument, [&](const std::string& name) {
      if (!names.slots.contains(name)) throw InputError("nothing computes {:.200}", name);
      return names.slots.at(name);
    });
  }

  std::vector<Operand> define_results(const Json& node, Names& names) {
    std::vector<Operand> results;
    for (const Json& output : node.at("outputs")) {
      results.push_back(
          read_operand(output, [&](const std::string& name) { return define(name, names); }));
    }
    return results;
  }

  Instruction& emit(std::string name, Call call, std::vector<Operand> arguments,
                    std::vector<Operand> results, const Place& place) {
    return program_.instructions.emplace_back(Instruction{std::move(name), std::move(call),
                                                          std::move(arguments), std::move(results),
                                                          place.modules, place.region});
  }

  void add_input(const Json& spec, Names& names) {
    // Its value is part of the graph.
    if (spec.contains("constant_input")) return;
    for (const std::string kind : {"parameter", "buffer", "tensor_constant"}) {
      if (!spec.contains(kind)) continue;
      const std::string name = spec.at(kind).at(kind + "_name");
      if (!archive_.payloads().contains(name))
        throw InputError("it has no values for {:.200}", name);
      return program_.stored.push_back({name, define(spec.at(kind).at("arg").at("name"), names)});
    }
    if (!spec.contains("user_input") || !spec.at("user_input").at("arg").contains("as_tensor"))
      throw InputError(
          "the model takes a dynamic number or an object, where only tensors can be fed");
    const std::string name = spec.at("user_input").at("arg").at("as_tensor").at("name");
    const Slot slot = define(name, names);
    program_.inputs.push_back({name, slot, type_of(slot)});
  }

  /// A graph without side effects returns a buffer's new value, and its backward may need the old
  /// one. So it reads a copy. Returns the slots of the originals.
  std::map<std::string, Slot> set_updated_aside(const Json& output_specs, Names& names) {
    std::map<std::string, Slot> updated;
    for (const Json& spec : output_specs) {
      if (!spec.contains("buffer_mutation")) continue;
      const std::string buffer = spec.at("buffer_mutation").at("buffer_name");
      const auto stored = std::ranges::find(program_.stored, buffer, &Program::Stored::name);
      if (stored == program_.stored.end()) throw InputError("it updates no buffer {:.200}", buffer);
      stored->is_written = true;
      if (!updated.emplace(buffer, stored->slot).second) continue;
      const auto named =
          std::ranges::find(names.slots, stored->slot, &std::pair<const std::string, Slot>::second);
      if (named == names.slots.end()) throw InputError("two inputs have one name");
      emit("clone", [](torch::jit::Stack& stack) { stack = {stack[0].toTensor().clone()}; },
           {{.slot = stored->slot}}, {{.slot = define(named->first, names)}}, {});
    }
    return updated;
  }

  void add_outputs(const Json& specs, const std::map<std::string, Slot>& updated,
                   const Names& names) {
    const std::vector<std::string> labels = output_names(archive_.graph_module());
    auto label = labels.begin();
    for (size_t index = 0; index < specs.size(); ++index) {
      const Json& spec = specs.at(index);
      const Json& argument = names.graph.at("outputs").at(index);
      const Operand value = read(argument, names);
      if (spec.contains("buffer_mutation")) {
        const Slot buffer = updated.at(spec.at("buffer_mutation").at("buffer_name"));
        emit("copy_",
             [](torch::jit::Stack& stack) { stack[0].toTensor().copy_(stack[1].toTensor()); },
             {{.slot = buffer}, value}, {}, {.region = {.has_gradients = false}});
      } else if (spec.contains("user_output") && label != labels.end()) {
        if (argument.contains("as_tensor") && value.slot)
          program_.outputs.push_back({*label, *value.slot, type_of(*value.slot)});
        ++label;
      } else if (!spec.contains("user_input_mutation")) {
        throw InputError("it returns gradients or effects; export the forward pass alone");
      }
    }
  }

  void note_last_uses() {
    std::vector<bool> is_needed_later(program_.slot_count);
    for (const Program::Output& output : program_.outputs) is_needed_later[output.slot] = true;
    for (Instruction& instruction : program_.instructions | std::views::reverse) {
      for (const auto* operands : {&instruction.results, &instruction.arguments}) {
        for (const Operand& operand : *operands) {
          for (const Slot slot : slots_in(operand)) {
            if (!is_needed_later[slot]) instruction.last_uses.push_back(slot);
            is_needed_later[slot] = true;
          }
        }
      }
    }
  }

  void add_nodes(Names& names, Place place) {
    for (const Json& node : names.graph.at("nodes")) {
      const std::string target = node.at("target");
      if (node.at("metadata").contains("nn_module_stack"))
        place.enter(node.at("metadata").at("nn_module_stack"));
      try {
        add_node(target, node, names, place);
      } catch (const NodeError&) {
        throw;
      } catch (const InputError& error) {
        throw NodeError("the operator {:.200} in {:.200} cannot run: {}", target,
                        place.path.empty() ? "the model's forward" : place.path, error.what());
      }
    }
  }

  void add_node(const std::string& target, const Json& node, Names& names, Place place) {
    // Devices and, under autocast, types are not those of the export.
    if (target == "torch.ops.aten._assert_tensor_metadata.default") return;
    const Json& inputs = node.at("inputs");
    const auto given = [&](size_t index) -> const Json& { return inputs.at(index).at("arg"); };
    if (target == "torch.ops.higher_order.wrap_with_set_grad_enabled") {
      place.region.has_gradients = given(0).at("as_bool");
      return add_region(node, 1, names, place);
    }
    if (target == "torch.ops.higher_order.wrap_with_autocast") {
      const at::ScalarType usual = given(0).at("as_string") == "cpu" ? at::kBFloat16 : at::kHalf;
      place.region.autocast = !given(2).at("as_bool").get<bool>() ? at::kFloat
                              : given(1).contains("as_none")
                                  ? usual
                                  : element_type(given(1).at("as_scalar_type"));
      return add_region(node, 4, names, place);
    }
    if (target == "torch.ops.higher_order.cond") return add_branches(node, names, place);
    if (const Call arithmetic = find_arithmetic(target, kind_of_number(node))) {
      std::vector<Operand> arguments;
      for (const Json& input : inputs) arguments.push_back(read(input.at("arg"), names));
      emit(target, arithmetic, std::move(arguments), define_results(node, names), place);
      return;
    }
    add_operator(target, node, names, place);
  }

  static c10::TypeKind kind_of_number(const Json& node) {
    const auto gives = [&](const char* kind) {
      return !node.at("outputs").empty() && node.at("outputs").at(0).contains(kind);
    };
    return gives("as_sym_int")    ? c10::TypeKind::IntType
           : gives("as_sym_bool") ? c10::TypeKind::BoolType
                                  : c10::TypeKind::FloatType;
  }

  /// Writes a graph's nodes out in place, and returns its outputs.
  std::vector<Operand> add_graph(const Json& argument, const std::vector<Operand>& inputs,
                                 Place place) {
    require_shallow(++place.depth);
    Names names{argument.at("as_graph").at("graph")};
    for (size_t index = 0; index < inputs.size(); ++index) {
      read_operand(names.graph.at("inputs").at(index), [&](const std::string& name) {
        if (inputs[index].slot) return names.slots[name] = *inputs[index].slot;
        add_moves({inputs[index]}, {{.slot = define(name, names)}}, place);
        return names.slots.at(name);
      });
    }
    add_nodes(names, place);
    std::vector<Operand> outputs;
    for (const Json& output : names.graph.at("outputs")) outputs.push_back(read(output, names));
    return outputs;
  }

  void add_moves(std::vector<Operand> from, std::vector<Operand> to, const Place& place) {
    if (from.size() < to.size()) throw InputError("it returns too few values");
    emit("move", [](torch::jit::Stack&) {}, std::move(from), std::move(to), place);
  }

  /// The node's inputs are settings, then a graph, then that graph's inputs.
  void add_region(const Json& node, size_t settings, Names& names, const Place& place) {
    const Json& given = node.at("inputs");
    std::vector<Operand> inputs;
    for (size_t index = settings + 1; index < given.size(); ++index)
      inputs.push_back(read(given.at(index).at("arg"), names));
    const std::vector<Operand> outputs = add_graph(given.at(settings).at("arg"), inputs, place);
    for (size_t index = 0; index < outputs.size() && index < node.at("outputs").size(); ++index) {
      read_operand(node.at("outputs").at(index), [&](const std::string& name) {
        if (!outputs[index].slot) throw InputError("it returns a list");
        return names.slots[name] = *outputs[index].slot;
      });
    }
  }

  void add_branches(const Json& node, Names& names, const Place& place) {
    const Json& given = node.at("inputs");
    const Operand condition = read(given.at(0).at("arg"), names);
    const std::vector<Operand> inputs = read(given.at(3).at("arg"), names).items;
    const std::vector<Operand> results = define_results(node, names);
    const Call test = [](torch::jit::Stack& stack) {
      if (stack[0].isTensor()) stack = {stack[0].toTensor().is_nonzero()};
    };
    const auto add_branch = [&](const Operand& is_taken, size_t input, size_t more) {
      const size_t start = program_.instructions.size();
      emit("torch.cond", test, {is_taken}, {}, place);
      add_moves(add_graph(given.at(input).at("arg"), inputs, place), results, place);
      program_.instructions[start].skip = program_.instructions.size() - start - 1 + more;
    };
    // The first branch runs into the second's start, which leaves the second out. A false condition
    // leaves out the first branch and that start.
    add_branch(condition, 1, 1);
    add_branch({false}, 2, 0);
  }

  void add_operator(const std::string& target, const Json& node, Names& names, const Place& place) {
    Operator op = find_operator(target);
    const c10::FunctionSchema& schema = op.handle.schema();
    Arguments arguments;
    for (const Json& input : node.at("inputs"))
      arguments[input.at("name")] = read(input.at("arg"), names);
    for (const c10::Argument& argument : schema.arguments()) {
      if (!arguments.contains(argument.name()) && !argument.default_value())
        throw InputError("its {} is missing", argument.name());
      arguments.try_emplace(argument.name(),
                            Operand{argument.default_value().value_or(c10::IValue())});
    }
    if (arguments.size() != schema.arguments().size())
      throw InputError("it has an argument that this LibTorch does not know");
    adapt_to_device(arguments);
    const bool has_mode = adapt_to_purpose(arguments);
    if (validates_ && is_stochastic_depth(target, place)) {
      // The mask is then divided by p, so that all passes unchanged.
      op.call = [](torch::jit::Stack& stack) {
        stack = {stack[0].toTensor().fill_(stack[1].toDouble())};
      };
    } else if (op.handle.hasTag(at::Tag::nondeterministic_seeded) && !has_mode &&
               program_.always_random.empty()) {
      program_.always_random = schema.name() + (place.path.empty() ? "" : " in " + place.path);
    }
    std::vector<Operand> ordered;
    for (const c10::Argument& argument : schema.arguments())
      ordered.push_back(fit_operand(arguments.at(argument.name()), argument));
    provenance_->follow(
        schema, arguments,
        emit(schema.name(), op.call, std::move(ordered), define_results(node, names), place));
  }

  static bool is_stochastic_depth(const std::string& target, const Place& place) {
    return target == "torch.ops.aten.bernoulli_.float" &&
           (place.type.ends_with("DropPath") || place.type.ends_with("StochasticDepth"));
  }

  void adapt_to_device(Arguments& arguments) const {
    for (auto& [name, operand] : arguments) {
      if (name == "device") operand = {program_.device};
      // Export turns cuDNN off while it traces.
      if (name == "cudnn_enabled" || name == "cudnn_enable") operand = {true};
      if (name == "pin_memory" || name == "sparse" || name == "sparse_grad") operand = {false};
    }
  }

  /// Returns whether an argument tells training from validation.
  bool adapt_to_purpose(Arguments& arguments) {
    const auto statistics = arguments.find("running_mean");
    if (statistics != arguments.end() && !statistics->second.slot) return false;
    bool has_mode = false;
    for (auto& [name, operand] : arguments) {
      const bool is_switch = name == "train" || name == "training" || name == "use_input_stats";
      if (is_switch && operand.constant.isBool())
        program_.is_in_training = program_.is_in_training == true || operand.constant.toBool();
      if (is_switch && validates_) operand = {false};
      if (name == "dropout_p" && validates_) operand = {0.0};
      has_mode = has_mode || is_switch || name == "dropout_p";
    }
    return has_mode;
  }

  const Archive& archive_;
  bool validates_;
  Program program_;
  std::vector<const Json*> metas_;  ///< By slot; null for a number.
  std::optional<Provenance> provenance_;
};

}  // namespace

Program translate(const Archive& archive, at::Device device, Purpose purpose) {
  return naming_file(archive.file(),
                     [&] { return Translator(archive, device, purpose).translate(); });
}

}  // namespace reprise::models::exported
