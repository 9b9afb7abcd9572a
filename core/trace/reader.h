#pragma once

#include <filesystem>
#include <functional>
#include <stop_token>
#include <string_view>

#include "base/error.h"
#include "trace/trace.h"

namespace reprise::trace {

struct ReadOptions {
  /// Called with the share that is done, from 0 to 1, by one of the reading threads at a time.
  std::function<void(double)> progress;
  std::stop_token stop;
  unsigned threads = 0;  ///< 0 for one a core, up to 8.
};

/// Thrown once `ReadOptions::stop` is requested.
class Cancelled : public Error {
 public:
  Cancelled() : Error("cancelled") {}
};

/// Reads Kineto or Chrome JSON, plain or gzip, or a folder with one such file for each rank.
/// Damage costs single events and shows in `Trace::report()`. Throws InputError for what is no
/// trace.
Trace read_trace(const std::filesystem::path& path, const ReadOptions& options = {});

/// Whether it ends in .json or .json.gz, in any letter case.
bool has_trace_name(const std::filesystem::path& path);

/// The same as `read_trace` for a file's bytes.
Trace parse_trace(std::string_view bytes, const ReadOptions& options = {});

/// Python that records a trace with steps, modules and source lines.
extern const std::string_view profiler_snippet;

}  // namespace reprise::trace
