#pragma once

#include "trace_json.h"

/// The answers about a trace for people, on standard output.
namespace reprise::cli {

void print_answers(const trace::Trace& trace, const trace::Answers& answers, size_t most_rows);
void print_diff(const trace::Diff& diff, size_t most_rows);

}  // namespace reprise::cli
