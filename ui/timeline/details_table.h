#pragma once

#include <QWidget>

#include "timeline/trace_view.h"

namespace reprise::ui {

/// All about the selected slice or, without one, the marked range or the whole trace.
class DetailsTable : public QWidget {
 public:
  explicit DetailsTable(TraceView& view);

 private:
  std::vector<std::vector<std::string>> summary_rows() const;
  std::vector<std::vector<std::string>> slice_rows(trace::SliceId slice) const;

  TraceView& view_;
};

}  // namespace reprise::ui
