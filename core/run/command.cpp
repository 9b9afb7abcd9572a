#include "run/command.h"

#include "run/json_forms.h"

namespace reprise::run {

// NOLINTBEGIN: the macros expand to the JSON library's code.
JSON_FIELDS(SetGraphMode, tier)
JSON_FIELDS(SetLearningRate, lr)
JSON_FIELDS(SetFrozen, modules)
JSON_FIELDS(Record, steps)
// NOLINTEND

std::string to_json(const Command& command) { return tagged_json("command", command); }

std::optional<Command> parse_command(std::string_view line) {
  return parse_tagged<Command>("command", line);
}

}  // namespace reprise::run
