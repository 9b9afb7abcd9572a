#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace reprise {

/// ASCII letters only, whatever the locale.
std::string lowercase(std::string_view text);
std::string_view trimmed(std::string_view text);

/// The trimmed, non-empty pieces between any of `separators`.
std::vector<std::string> split(std::string_view text, std::string_view separators);

/// "; did you mean 'x'?" for the candidate nearest to `word`, or nothing if none is near.
std::string suggestion(std::string_view word, const std::vector<std::string>& candidates);

/// `text` with control characters replaced, so that a terminal shows it and does not obey it.
std::string printable(std::string_view text);

/// As one word for a POSIX shell.
std::string shell_quoted(std::string_view text);

std::string format_count(int64_t count);           ///< 6,163,712
std::string format_bytes(int64_t bytes);           ///< 2.1 GB
std::string format_nanoseconds(int64_t duration);  ///< 12.3 µs, 1.25 ms
std::string format_change(int64_t duration);       ///< +12.3 µs
std::string format_share(double share);            ///< 12.5 %
std::string format_clock(double seconds);          ///< 0:40, 1:02:03

}  // namespace reprise
