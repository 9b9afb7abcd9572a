#include "trace/writer.h"

#include <fmt/format.h>

#include "support/support.h"
#include "trace/builder.h"
#include "trace/reader.h"
#include "trace/summary.h"

namespace reprise::testing {
namespace {

using trace::Kind;

std::vector<std::string> content_of(const trace::Trace& trace) {
  std::vector<std::string> lines;
  for (const trace::SliceId id : trace.slices()) {
    std::string line =
        fmt::format("{} {} {} {}-{} {} {} {} {}", trace.lanes()[trace.lane_of(id)].name,
                    to_string(trace.kind(id)), trace.name(id), trace.start(id), trace.end(id),
                    trace.module_path(id), to_string(trace.phase(id)), trace.graph_node(id),
                    trace.launch_of(id));
    for (const auto& [key, value] : trace.args(id)) {
      if (key != "module_fqn" && key != "autograd_phase" && !key.starts_with("graph "))
        line.append(key).append(value);
    }
    lines.push_back(line);
  }
  return lines;
}

RC_GTEST_PROP(TraceWriter, ChangesNothing, (bool compress)) {
  const auto below = [](int limit) { return *rc::gen::resize(100, rc::gen::inRange(0, limit)); };
  trace::TraceBuilder builder;
  for (int count = below(60); count > 0; --count) {
    const Kind kind =
        *rc::gen::element(Kind::op, Kind::annotation, Kind::runtime, Kind::kernel, Kind::memcpy);
    const auto name =
        *rc::gen::container<std::string>(rc::gen::elementOf(std::string("ab\"\\\n},{ ")));
    const trace::Nanos start = 1'700'000'000'000'000'000 + below(1000);
    builder.add(
        is_gpu_work(kind) ? builder.stream(0, below(2)) : builder.thread(9, below(2), "main"),
        {kind, name, start, start + below(100), std::array{"", "a", "a.b\""}[below(3)],
         static_cast<trace::Phase>(below(trace::phase_count)), static_cast<uint64_t>(below(4)), 7,
         static_cast<uint64_t>(below(3))});
  }
  const trace::Trace written = builder.finish();
  const TempFolder folder;
  const auto file = folder / (compress ? "t.json.gz" : "t.json");
  write_trace(written, file);
  RC_ASSERT(content_of(trace::read_trace(file)) == content_of(written));
}

TEST(TraceWriter, KeepsARealTraceAndItsInferredLabels) {
  REQUIRE_TEST_DATA();
  const TempFolder folder;
  const trace::Trace original = trace::read_trace(test_data() / "traces/mi300_bert_rocm.json.gz");
  write_trace(original, folder / "t.json");
  EXPECT_EQ(content_of(trace::read_trace(folder / "t.json")), content_of(original));
}

TEST(TraceSummary, SplitsIdleTimeByItsCause) {
  trace::TraceBuilder builder;
  const auto host = builder.thread(1, 1);
  const auto gpu = builder.stream(0, 7);
  builder.add(host, {Kind::annotation, "ProfilerStep#4", 0, 100});
  const auto launch = [&](uint64_t id, trace::Nanos at, Kind kind, const char* name,
                          trace::Nanos start) {
    builder.add(host, {.kind = Kind::runtime,
                       .name = "cudaLaunchKernel",
                       .start = at - 1,
                       .end = at,
                       .correlation = id});
    builder.add(gpu,
                {.kind = kind, .name = name, .start = start, .end = start + 10, .correlation = id});
  };
  launch(1, 5, Kind::kernel, "first", 5);
  launch(2, 8, Kind::memcpy, "copy", 17);
  builder.add(host, {Kind::runtime, "cudaStreamSynchronize", 9, 28});
  launch(3, 60, Kind::kernel, "ncclAllReduce", 60);
  const trace::StepFigures step = summarize(builder.finish()).steps.at(0);
  EXPECT_EQ(step.number, 4);
  EXPECT_EQ(step.launch_calls, 3);
  const trace::Breakdown parts = step.breakdown;
  EXPECT_THAT((std::array{parts.compute, parts.memory, parts.communication, parts.idle_launch,
                          parts.idle_sync, parts.idle_between}),
              ::testing::ElementsAre(10, 10, 10, 35, 33, 2));
}

}  // namespace
}  // namespace reprise::testing
