#pragma once

#include <QString>

#include "common/colors.h"
#include "timeline/trace_view.h"

namespace reprise::ui {

QColor color_of(const Piece& piece, const TraceView& view, const Colors& colors);
/// What is written on it.
QString caption_of(const Piece& piece, const trace::Trace& trace);
/// Plain lines for a tooltip.
QString description_of(const Piece& piece, const trace::Trace& trace);

}  // namespace reprise::ui
