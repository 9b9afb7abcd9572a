#include "models/exported/wiring.h"

#include <fmt/format.h>

#include <ranges>

#include "base/error.h"
#include "base/text.h"

namespace reprise::models::exported {
namespace {

constexpr int64_t usual_batch = 32;

const Size& batch_size_of(const Program& program) {
  for (const Program::Input& input : program.inputs) {
    if (!input.type.sizes.empty()) return input.type.sizes.front();
  }
  throw InputError("{}: the model takes no tensor that could hold a batch", program.file);
}

bool has_batch(const Program& program, const Program::Input& input) {
  if (input.type.sizes.empty()) return false;
  const Size& batch = batch_size_of(program);
  const Size& first = input.type.sizes.front();
  return first.is_fixed() == batch.is_fixed() && first.example == batch.example;
}

/// By the key of their option.
std::map<std::string, Size> optional_sizes(const Program& program) {
  std::map<std::string, Size> sizes = {{"batch", batch_size_of(program)}};
  for (const Program::Input& input : program.inputs) {
    const std::vector<Size>& own = input.type.sizes;
    if (own.size() == 2 && input.type.is_integer()) sizes.emplace("seq_len", own[1]);
    if (own.size() == 4) sizes.emplace("image_size", own[own[2].example > own[3].example ? 2 : 3]);
  }
  return sizes;
}

void require_fixed_sizes(const Program& program, const run::RunConfig& config) {
  const run::Settings given = run::to_settings(config);
  for (const auto& [key, value] : fixed_sizes(program, kind_of_data(config.data))) {
    if (given.at(key) == value) continue;
    throw InputError(
        "{}: {} was exported with this size fixed at {}, so it cannot be {}; export it with "
        "dynamic_shapes{}",
        key, program.file, value, given.at(key), key == "batch" ? ", or raise accumulate" : "");
  }
}

}  // namespace

run::Settings usual_sizes(const Program& program) {
  run::Settings settings;
  for (const auto& [key, size] : optional_sizes(program)) {
    const bool is_free = key == "batch" && !size.is_fixed() && size.scale == 1 && size.offset == 0;
    const int64_t value = is_free ? std::clamp(usual_batch, size.least, size.most) : size.example;
    // A size beyond its option's range is not one that images or text could feed.
    if (value > 0 && (key == "batch" || static_cast<double>(value) <= run::find_option(key).most))
      settings[key] = std::to_string(value);
  }
  return settings;
}

run::Settings fixed_sizes(const Program& program, unsigned kind_of_data) {
  run::Settings settings;
  for (const auto& [key, size] : optional_sizes(program)) {
    if (size.is_fixed() && (run::find_option(key).models & kind_of_data) != 0)
      settings[key] = std::to_string(size.example);
  }
  return settings;
}

std::vector<Need> needs_of(const Program& program, const Objective& objective,
                           const std::string& choices) {
  std::vector<Need> needs;
  needs.reserve(program.inputs.size() + 1);
  for (const Program::Input& input : program.inputs)
    needs.push_back({input.name, input.type, false, has_batch(program, input), input.is_shifted});
  if (objective.needs_target())
    needs.push_back({"target", program.outputs[objective.output()].type, true});
  const std::vector names(std::from_range, needs | std::views::transform(&Need::name));
  for (const std::string& pair : split(choices, ",")) {
    const std::vector<std::string> sides = split(pair, "=");
    if (sides.size() != 2) throw InputError("inputs: '{}' is not INPUT=SOURCE", pair);
    const auto need = std::ranges::find(needs, sides[0], &Need::name);
    if (need == needs.end()) {
      throw InputError("inputs: the model has no input '{}' (it has {}){}", sides[0],
                       fmt::join(names, ", "), suggestion(sides[0], names));
    }
    need->source = sides[1];
  }
  return needs;
}

std::unique_ptr<Feed> connect(const Program& program, Objective& objective,
                              const run::RunConfig& config) {
  if (config.batch == 0) throw InputError("batch: an exported model needs a number above 0");
  require_fixed_sizes(program, config);
  std::unique_ptr<Feed> feed = open_feed(config, needs_of(program, objective, config.inputs));
  Symbols symbols;
  for (size_t index = 0; index < program.inputs.size(); ++index) {
    const Program::Input& input = program.inputs[index];
    const Column& column = feed->columns()[index];
    if (!symbols.fit(input.type, column.shape)) {
      throw InputError(
          "{}: the input '{}' is {}{}, and a batch of {} is [{}]", config.data, input.name,
          input.type.describe(),
          Symbols().fit(input.type, column.shape) ? " with sizes that other inputs share" : "",
          column.source, fmt::join(column.shape, ", "));
    }
    if (input.type.is_integer() && !column.is_integer) {
      throw InputError("{}: the input '{}' is {}, and {} holds floats", config.data, input.name,
                       input.type.describe(), column.source);
    }
    if (input.limit) feed->require_within(index, *input.limit);
  }
  if (objective.needs_target()) {
    const Shape output = symbols.shape_of(program.outputs[objective.output()].type);
    if (const std::optional<Limit> classes =
            objective.fit(output, feed->columns().back(), config.data))
      feed->require_within(program.inputs.size(), *classes);
  }
  return feed;
}

std::vector<size_t> match_inputs(const Program& second, const Program& first) {
  std::vector<size_t> indices;
  for (const Program::Input& input : second.inputs) {
    const auto found = std::ranges::find(first.inputs, input.name, &Program::Input::name);
    if (found == first.inputs.end())
      throw InputError("{}: has the input '{}', which {} has not", second.file, input.name,
                       first.file);
    indices.push_back(found - first.inputs.begin());
  }
  return indices;
}

bool takes_batch(const Program& program, const std::vector<Column>& columns, int64_t rows) {
  Symbols symbols;
  return std::ranges::equal(program.inputs, columns,
                            [&](const Program::Input& input, Column column) {
                              if (column.has_batch) column.shape[0] = rows;
                              return symbols.fit(input.type, column.shape);
                            });
}

}  // namespace reprise::models::exported
