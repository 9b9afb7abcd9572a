#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "trace/trace.h"

/// Work on the text of a trace that a JSON parser cannot do, because the text is cut or invalid.
namespace reprise::trace {

/// The position of the `{` of the last event that follows another, or npos.
size_t last_event_start(std::string_view events);
/// The same for the first one after `from`.
size_t next_event_start(std::string_view events, size_t from);

struct ArrayEnd {
  size_t whole_events = 0;       ///< Bytes up to the end of the last complete event.
  std::optional<size_t> closer;  ///< The array's `]`.
};
ArrayEnd find_array_end(std::string_view events);

/// Rewrites the invalid JSON that profilers emit: single backslashes, control bytes, bad UTF-8 and
/// bare quotes in strings, bare words such as `inf`, and keys without a value.
std::string mend_json(std::string_view text);

/// Microseconds as a JSON number or string, read exactly and rounded to nanoseconds.
std::optional<Nanos> parse_microseconds(std::string_view token);

std::string json_string(std::string_view text);

/// The members of an object, mended if need be, with every value as JSON.
std::optional<std::vector<Arg>> json_members(std::string_view object);

/// The text of a JSON string; any other value stays as it is.
std::string json_unquoted(std::string_view value);

}  // namespace reprise::trace
