#include "trace/diagnosis.h"
#include "trace/diff.h"
#include "trace/reader.h"

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const char* bytes, size_t size) {
  using namespace reprise::trace;
  try {
    const Trace trace = parse_trace({bytes, size}, {.threads = 1});
    answers_about(trace);
    diff(MeanStep(trace), MeanStep(trace, trace.range()));
    for (const SliceId slice : trace.slices() | std::views::take(4)) {
      trace.args(slice);
      short_name(trace.name(slice));
    }
  } catch (const reprise::InputError&) {
    return 0;
  }
  return 0;
}
