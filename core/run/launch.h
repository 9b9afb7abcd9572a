#pragma once

#include <string>

#include "run/engine.h"

namespace reprise::run {

/// This process's place in a job, as torchrun, Slurm's srun or Reprise's own rank 0 has set it in
/// the environment.
struct Launch {
  int rank = 0;
  int size = 1;
  int local_rank = 0;
  std::string address;  ///< Of rank 0.
  int port = 29500;
  bool launcher_has_store = false;  ///< torchrun already listens there.
  std::string attempt;              ///< Differs after torchrun restarts the job.
  std::string meeting_file;         ///< In place of an address, where Reprise starts the ranks.
};

inline constexpr const char* meeting_file_variable = "REPRISE_RANKS_MEET_AT";

/// Throws InputError.
Launch this_launch();

/// What rank 0 tells the others to do.
struct Order {
  Task task = Task::train;
  Settings settings;
};
std::string to_json(const Order& order);
Order parse_order(std::string_view text);

}  // namespace reprise::run
