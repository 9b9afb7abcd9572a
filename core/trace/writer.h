#pragma once

#include <filesystem>
#include <optional>

#include "trace/trace.h"

namespace reprise::trace {

struct WriteOptions {
  /// Keeps the slices that overlap it, whole, and the launches of the GPU work among them.
  std::optional<TimeRange> range;
  std::optional<int> rank;  ///< Keeps that rank alone.
};

/// Writes Kineto-style JSON with the labels in each slice's args, as gzip if the name ends in
/// ".gz". The file appears whole or not at all.
void write_trace(const Trace& trace, const std::filesystem::path& path,
                 const WriteOptions& options = {});

/// The bytes of such a file for a trace of one process, which is to count as `rank`.
std::string to_gzip(const Trace& trace, int rank);

/// Writes rank-N.json.gz for each rank into a folder, which is how Holistic Trace Analysis and
/// `read_trace` take them. Throws InputError if the folder already holds anything.
void write_ranks(const Trace& trace, const std::filesystem::path& folder,
                 std::optional<TimeRange> range = {});

}  // namespace reprise::trace
