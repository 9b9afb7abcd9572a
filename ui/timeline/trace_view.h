#pragma once

#include <QObject>

#include "common/latest_job.h"
#include "timeline/tracks.h"
#include "trace/diagnosis.h"

namespace reprise::ui {

enum class ColorBy { module, phase, kind };

/// What stands out; all else is dimmed. At most one member is set.
struct Highlight {
  trace::ModuleId module = trace::no_module;
  trace::StringId name = 0;

  bool operator==(const Highlight&) const = default;
};

/// The one zoom and the one selection that a timeline and its tables share.
class TraceView : public QObject {
  Q_OBJECT

 public:
  void set_trace(std::shared_ptr<const LoadedTrace> loaded);
  const std::shared_ptr<const LoadedTrace>& loaded() const { return loaded_; }
  const trace::Trace& trace() const { return loaded_->trace; }

  trace::TimeRange visible() const { return visible_; }
  /// Keeps some of the trace in view, unless `exactly`.
  void show(trace::TimeRange range, bool exactly = false);
  void zoom(double factor, trace::Nanos around);
  void pan(trace::Nanos by);
  /// Shows `range` with a margin, and remembers the way back.
  void jump_to(trace::TimeRange range);
  void go_back();

  trace::SliceId slice() const { return slice_; }
  const Highlight& highlight() const { return highlight_; }
  /// The module and name of the selected slice or, without one, the highlight.
  Highlight selected_labels() const;
  const std::optional<trace::TimeRange>& marked() const { return marked_; }
  void select(trace::SliceId slice, Highlight highlight = {});
  /// The range that the tables count; without one, the whole trace.
  void mark(std::optional<trace::TimeRange> range);

  /// Selects `slice` and asks the timeline to show it.
  void go_to(trace::SliceId slice);

  /// Of the marked range, or else the whole trace. It follows `mark` from the background.
  const trace::Summary& summary() const { return summary_; }
  /// Of the whole trace. Empty until the background has it.
  const trace::Answers& answers() const { return answers_; }

  ColorBy color_by() const { return color_by_; }
  void set_color_by(ColorBy color_by);

 signals:
  void trace_changed();
  void view_changed();
  void selection_changed();
  void mark_changed();
  void summary_changed();
  void answers_changed();
  void reveal_wanted(trace::SliceId slice);

 private:
  void count();

  std::shared_ptr<const LoadedTrace> loaded_;
  trace::TimeRange visible_{0, 1};
  std::vector<trace::TimeRange> earlier_;
  trace::SliceId slice_ = trace::no_slice;
  Highlight highlight_;
  std::optional<trace::TimeRange> marked_;
  ColorBy color_by_ = ColorBy::module;
  trace::Summary summary_;
  trace::Answers answers_;
  LatestJob counting_, answering_;
};

}  // namespace reprise::ui
