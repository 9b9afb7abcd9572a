#include "timeline/trace_view.h"

#include <cmath>

namespace reprise::ui {

void TraceView::set_trace(std::shared_ptr<const LoadedTrace> loaded) {
  loaded_ = std::move(loaded);
  earlier_.clear();
  slice_ = trace::no_slice;
  highlight_ = {};
  marked_.reset();
  emit trace_changed();
  if (loaded_) show(loaded_->first_view());
}

void TraceView::show(trace::TimeRange range, bool exactly) {
  if (!loaded_) return;
  constexpr trace::Nanos shortest = 20;
  if (!exactly) {
    const trace::TimeRange whole = trace().range();
    const trace::Nanos longest = std::max(whole.length() + whole.length() / 10, shortest);
    const trace::Nanos length =
        std::clamp(range.length(), shortest, std::max(longest, visible_.length()));
    const trace::Nanos middle =
        std::clamp(range.begin + range.length() / 2, whole.begin, whole.end);
    range = {middle - length / 2, middle - length / 2 + length};
  }
  if (range == visible_) return;
  visible_ = range;
  emit view_changed();
}

void TraceView::zoom(double factor, trace::Nanos around) {
  const auto scaled = [&](trace::Nanos time) {
    return around + std::llround(static_cast<double>(time - around) * factor);
  };
  show({scaled(visible_.begin), scaled(visible_.end)});
}

void TraceView::pan(trace::Nanos by) { show({visible_.begin + by, visible_.end + by}); }

void TraceView::jump_to(trace::TimeRange range) {
  earlier_.push_back(visible_);
  show({range.begin - range.length() / 25, range.end + range.length() / 25});
}

void TraceView::go_back() {
  if (earlier_.empty()) return;
  show(earlier_.back());
  earlier_.pop_back();
}

void TraceView::select(trace::SliceId slice, Highlight highlight) {
  if (slice == slice_ && highlight == highlight_) return;
  slice_ = slice;
  highlight_ = highlight;
  emit selection_changed();
}

void TraceView::mark(std::optional<trace::TimeRange> range) {
  if (range == marked_) return;
  marked_ = range;
  emit mark_changed();
}

void TraceView::set_color_by(ColorBy color_by) {
  color_by_ = color_by;
  emit view_changed();
}

}  // namespace reprise::ui
