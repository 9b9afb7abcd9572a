#include "timeline/piece_style.h"

#include <utility>

#include "base/text.h"
#include "common/text.h"

namespace reprise::ui {
namespace {

bool is_dimmed(const Piece& piece, const TraceView& view) {
  const trace::Trace& trace = view.trace();
  const auto [module, name] = view.highlight();
  if (name != 0) return !piece.band && trace.name_id(piece.slice) != name;
  if (module == trace::no_module || (piece.band && piece.band->module == trace::no_module))
    return false;
  return !trace.is_within(piece.band ? piece.band->module : trace.module_id(piece.slice), module);
}

QColor full_color_of(const Piece& piece, const TraceView& view, const Colors& colors) {
  const trace::Trace& trace = view.trace();
  const QColor plain = blend(colors.background, colors.text, 0.35);
  const trace::ModuleId module = piece.band ? piece.band->module : trace.module_id(piece.slice);
  const trace::Phase phase = piece.band ? piece.band->phase : trace.phase(piece.slice);
  if (view.color_by() == ColorBy::kind && !piece.band) {
    return colors.series(static_cast<size_t>(trace.kind(piece.slice)));
  }
  if (view.color_by() == ColorBy::phase || module == trace::no_module) {
    return phase == trace::Phase::none ? plain : colors.series(std::to_underlying(phase) + 4);
  }
  // By its own name, so that a part has the same colour in every layer and every trace.
  return colors.series(std::hash<std::string_view>()(trace.modules()[module].name()));
}

}  // namespace

QColor color_of(const Piece& piece, const TraceView& view, const Colors& colors) {
  const bool is_work = !piece.band && is_gpu_work(view.trace().kind(piece.slice));
  const double fading = is_dimmed(piece, view) ? 0.88 : is_work ? 0.05 : 0.55;
  return blend(full_color_of(piece, view, colors), colors.background, fading);
}

QString caption_of(const Piece& piece, const trace::Trace& trace) {
  if (!piece.band) return to_qt(trace::short_name(trace.name(piece.slice)));
  if (piece.band->step) return QString("step %1").arg(*piece.band->step);
  if (piece.band->module == trace::no_module) return to_qt(to_string(piece.band->phase));
  return to_qt(trace.modules()[piece.band->module].name());
}

QString description_of(const Piece& piece, const trace::Trace& trace) {
  const trace::ModuleId module = piece.band ? piece.band->module : trace.module_id(piece.slice);
  const trace::Phase phase = piece.band ? piece.band->phase : trace.phase(piece.slice);
  const trace::TimeRange range = piece.band ? piece.band->range : trace.range(piece.slice);
  QStringList lines = {caption_of(piece, trace).left(200),
                       to_qt(format_nanoseconds(range.length()))};
  if (module != trace::no_module) lines << to_qt(trace.modules()[module].path).left(400);
  if (phase != trace::Phase::none) lines << to_qt(to_string(phase));
  if (piece.count > 1) lines << QString("and %1 more; zoom in to see them").arg(piece.count - 1);
  lines.removeDuplicates();
  return lines.join('\n');
}

}  // namespace reprise::ui
