#pragma once

#include "models/exported/objective.h"

namespace reprise::models::exported {

/// The batch, sequence length and image size to start from.
run::Settings usual_sizes(const Program& program);
/// Those that the file leaves no choice in, for that kind of data.
run::Settings fixed_sizes(const Program& program, unsigned kind_of_data);

/// The program's inputs, and then the target if the loss has one. `choices` is the option `inputs`.
/// Throws InputError.
std::vector<Need> needs_of(const Program& program, const Objective& objective,
                           const std::string& choices);

/// Opens the run's data and settles the loss. Throws InputError unless all shapes, types and
/// indices fit the program.
std::unique_ptr<Feed> connect(const Program& program, Objective& objective,
                              const run::RunConfig& config);

/// For each input of `second`, the index of the input of `first` with its name. Throws InputError.
std::vector<size_t> match_inputs(const Program& second, const Program& first);

/// Whether the program takes these columns in a batch of `rows`.
bool takes_batch(const Program& program, const std::vector<Column>& columns, int64_t rows);

}  // namespace reprise::models::exported
