#pragma once

#include <QPushButton>

#include "timeline/trace_view.h"

namespace reprise::ui {

/// Saves what the timeline shows.
class ExportButton : public QPushButton {
 public:
  ExportButton(TraceView& view, QWidget& timeline);

 private:
  /// Asks for a name and hands it to `save`.
  void ask(const QString& title, const QString& suggestion,
           void (ExportButton::*save)(const std::filesystem::path&));
  void save_picture(const std::filesystem::path& file);
  void save_trace(const std::filesystem::path& file);
  void save_ranks(const std::filesystem::path& folder);
  template <typename Write>
  void write_in_background(const Write& write);
  void finish(const QString& problem);

  TraceView& view_;
  QWidget& timeline_;
  LatestJob writing_;
};

}  // namespace reprise::ui
