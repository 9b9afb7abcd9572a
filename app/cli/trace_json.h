#pragma once

#include <nlohmann/json.hpp>

#include "trace/diagnosis.h"
#include "trace/diff.h"

/// The answers about a trace for scripts. Every table is a list of flat objects.
namespace reprise::cli {

using Json = nlohmann::ordered_json;

Json answers_json(const trace::Trace& trace, const trace::Answers& answers);
Json diff_json(const trace::Diff& diff);

/// RFC 4180. Text that a spreadsheet would run as a formula gets a leading apostrophe.
std::string to_csv(const Json& table);

}  // namespace reprise::cli
