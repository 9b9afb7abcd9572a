#pragma once

#include <filesystem>
#include <optional>

#include "trace/trace.h"

namespace reprise::trace {

struct WriteOptions {
  /// Keeps the slices that overlap it, whole, and the launches of the GPU work among them.
  std::optional<TimeRange> range;
};

/// Writes Kineto-style JSON with the labels in each slice's args, as gzip if the name ends in
/// ".gz". The file appears whole or not at all.
void write_trace(const Trace& trace, const std::filesystem::path& path,
                 const WriteOptions& options = {});

}  // namespace reprise::trace
