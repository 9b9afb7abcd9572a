#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "trace/reader.h"

/// What a timeline shows, without any widget.
namespace reprise::ui {

/// Gives a trace's file or folder, in the background, since it may have to be fetched first.
using TraceSource = std::function<std::filesystem::path(const std::stop_token&)>;

/// A stretch of work that shares a step, a phase or a module.
struct Band {
  trace::TimeRange range;
  trace::ModuleId module = trace::no_module;
  trace::Phase phase = trace::Phase::none;
  std::optional<int64_t> step;
};

/// One line of the timeline: a row of slices, or bands in the order of time.
struct Track {
  trace::Row row;
  std::vector<Band> bands;
};

struct TrackGroup {
  std::string title;
  std::string subtitle;
  std::vector<Track> tracks;
  bool holds_work = false;  ///< Kernels or, without any, operators.
};

/// A trace with its tracks. Immutable, so background jobs may share it.
struct LoadedTrace {
  explicit LoadedTrace(trace::Trace loaded);

  /// One typical step with a margin, or all of a trace without steps.
  trace::TimeRange first_view() const;

  trace::Trace trace;
  std::vector<TrackGroup> groups;
  /// The share of each of some equal parts of the trace in which work runs.
  std::vector<float> activity;
};

/// A slice, a run of slices too thin to tell apart, or a band.
struct Piece {
  trace::TimeRange range;
  trace::SliceId slice = trace::no_slice;
  uint32_t count = 1;
  const Band* band = nullptr;
};

/// What to draw of a track when a pixel spans `resolution`. The cost follows the pixels.
std::vector<Piece> pieces_of(const trace::Trace& trace, const Track& track, trace::TimeRange range,
                             trace::Nanos resolution);

/// The slice of a row at `time`, or else the nearest.
trace::SliceId slice_near(const trace::Trace& trace, trace::Row row, trace::Nanos time);
/// The next slice in its row, or the nearest in the row below; -1 goes the other way. At an edge,
/// the slice itself.
trace::SliceId neighbour_of(const LoadedTrace& loaded, trace::SliceId slice, int right, int down);

}  // namespace reprise::ui
