#include "run/launch.h"

#include <charconv>
#include <cstdlib>

#include "base/error.h"
#include "run/json_forms.h"

namespace reprise::run {
namespace {

std::string variable(const char* name) {
  const char* text = std::getenv(name);
  return text ? text : "";
}

int number_in(const char* name, int otherwise) {
  const std::string text = variable(name);
  if (text.empty()) return otherwise;
  int number = -1;
  const char* end = text.data() + text.size();
  if (std::from_chars(text.data(), end, number).ptr == end && number >= 0) return number;
  throw InputError("the environment's {} is '{}', which is no count", name, text);
}

}  // namespace

JSON_FIELDS(Order, task, settings)  // NOLINT: the macro expands to the JSON library's code.

std::string to_json(const Order& order) { return dumped(order); }

Order parse_order(std::string_view text) { return parse_line(text); }

Launch this_launch() {
  // SLURM_NTASKS is also set in a batch script, which runs only once.
  const bool by_slurm = variable("RANK").empty() && !variable("SLURM_STEP_NUM_TASKS").empty();
  if (!by_slurm && variable("RANK").empty()) return {};
  Launch launch{.rank = number_in(by_slurm ? "SLURM_PROCID" : "RANK", 0),
                .size = number_in(by_slurm ? "SLURM_STEP_NUM_TASKS" : "WORLD_SIZE", 1),
                .local_rank = number_in(by_slurm ? "SLURM_LOCALID" : "LOCAL_RANK", 0),
                .address = variable("MASTER_ADDR"),
                .port = number_in("MASTER_PORT", Launch().port),
                .launcher_has_store = variable("TORCHELASTIC_USE_AGENT_STORE") == "True",
                .attempt = variable("TORCHELASTIC_RESTART_COUNT"),
                .meeting_file = variable(meeting_file_variable)};
  if (launch.rank >= launch.size) {
    throw InputError("the environment makes this rank {} of {}", launch.rank, launch.size);
  }
  if (launch.size > 1 && launch.address.empty() && launch.meeting_file.empty()) {
    throw InputError("this is one of {} ranks, so set MASTER_ADDR to the machine of rank 0",
                     launch.size);
  }
  return launch;
}

}  // namespace reprise::run
