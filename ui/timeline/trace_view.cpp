#include "timeline/trace_view.h"

#include <cmath>

namespace reprise::ui {

void TraceView::set_trace(std::shared_ptr<const LoadedTrace> loaded) {
  loaded_ = std::move(loaded);
  earlier_.clear();
  slice_ = trace::no_slice;
  highlight_ = {};
  marked_.reset();
  counting_.cancel();
  answering_.cancel();
  summary_ = {};
  answers_ = {};
  emit trace_changed();
  emit answers_changed();
  emit summary_changed();
  if (!loaded_) return;
  show(loaded_->first_view());
  answering_.start(
      [loaded = loaded_](const std::stop_token&) { return answers_about(loaded->trace); },
      [this](trace::Answers answers) {
        answers_ = std::move(answers);
        emit answers_changed();
        if (!marked_) count();
      });
}

void TraceView::count() {
  const auto take = [this](trace::Summary summary) {
    summary_ = std::move(summary);
    emit summary_changed();
  };
  counting_.cancel();
  if (!marked_) return take(answers_.summary);
  counting_.start([loaded = loaded_, range = marked_](
                      const std::stop_token&) { return summarize(loaded->trace, range); },
                  take);
}

void TraceView::go_to(trace::SliceId slice) {
  if (slice == trace::no_slice) return;
  select(slice);
  emit reveal_wanted(slice);
}

void TraceView::show(trace::TimeRange range, bool exactly) {
  if (!loaded_) return;
  constexpr trace::Nanos shortest = 20;
  if (!exactly) {
    const trace::TimeRange whole = trace().range();
    const trace::Nanos longest = std::max(whole.length() + whole.length() / 10, shortest);
    const trace::Nanos length =
        std::clamp(range.length(), shortest, std::max(longest, visible_.length()));
    const trace::Nanos middle = std::clamp(range.middle(), whole.begin, whole.end);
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

Highlight TraceView::selected_labels() const {
  if (slice_ == trace::no_slice) return highlight_;
  return {trace().module_id(slice_), trace().name_id(slice_)};
}

void TraceView::mark(std::optional<trace::TimeRange> range) {
  if (range == marked_) return;
  marked_ = range;
  emit mark_changed();
  if (loaded_) count();
}

void TraceView::set_color_by(ColorBy color_by) {
  color_by_ = color_by;
  emit view_changed();
}

}  // namespace reprise::ui
