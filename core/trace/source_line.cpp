#include "trace/source_line.h"

#include "base/text.h"

namespace reprise::trace {
namespace {

bool is_users_frame(std::string_view frame) {
  const auto has = [&](std::string_view text) { return frame.contains(text); };
  const bool is_torch = frame.starts_with("torch/") || frame.starts_with("torch\\") ||
                        has("-packages/torch/") || has("-packages\\torch\\");
  return has("): ") && !is_torch && !frame.starts_with("<built-in");
}

}  // namespace

SliceId users_frame(const Trace& trace, SliceId slice) {
  for (; slice != no_slice; slice = trace.parent(slice)) {
    if (trace.kind(slice) == Kind::python && is_users_frame(trace.name(slice))) return slice;
  }
  return no_slice;
}

std::string source_line(const Trace& trace, SliceId slice) {
  if (slice != no_slice && is_gpu_work(trace.kind(slice))) slice = trace.launch_of(slice);
  if (const SliceId frame = users_frame(trace, slice); frame != no_slice) return trace.name(frame);
  // Before PyTorch 1.12 each operator carried its stack, innermost frame first.
  for (; slice != no_slice; slice = trace.parent(slice)) {
    if (trace.kind(slice) != Kind::op) continue;
    for (const Arg& arg : trace.args(slice)) {
      if (arg.key != "Call stack") continue;
      for (const std::string& frame : split(arg.value, ";")) {
        if (is_users_frame(frame)) return frame;
      }
    }
  }
  return {};
}

}  // namespace reprise::trace
