#include "trace/reader.h"

#include <fmt/format.h>

#include <fstream>

#include "support/support.h"
#include "trace/gzip.h"
#include "trace/summary.h"

namespace reprise::testing {
namespace {

std::string kernel(const std::string& name, const std::string& time = "10",
                   const std::string& args = "") {
  return fmt::format(
      R"({{"ph":"X","cat":"kernel","name":"{}","pid":0,"tid":7,"ts":{},"dur":5,"args":{{{}}}}})",
      name, time, args);
}

std::string file_of(const std::vector<std::string>& events, const std::string& trailer = "") {
  return fmt::format("{{\"traceEvents\": [\n{}\n]{}}}", fmt::join(events, ",\n"), trailer);
}

std::string gzipped(const std::string& text) {
  trace::Deflater deflater;
  deflater.add(text);
  return deflater.finish();
}

TEST(TraceReader, MeetsTheExpectedFiguresOfRealTraces) {
  REQUIRE_TEST_DATA();
  std::ifstream table(test_data() / "traces/expected.tsv");
  std::string name;
  std::getline(table, name);
  int count = 0;
  for (std::array<int64_t, 4> expected{};
       table >> name >> expected[0] >> expected[1] >> expected[2] >> expected[3]; ++count) {
    const trace::Trace trace = trace::read_trace(test_data() / "traces" / name);
    const trace::Summary summary = summarize(trace);
    const trace::Nanos top = summary.kernels.empty() ? 0 : summary.kernels[0].total;
    EXPECT_EQ((std::array{summary.gpu_events, summary.gpu_span, summary.gpu_busy, top}), expected)
        << name;
    EXPECT_EQ(trace.report().skipped_events, 0) << name;
    for (const trace::StepFigures& step : summary.steps)
      EXPECT_EQ(step.breakdown.total(), summary.host_only ? 0 : step.window.length()) << name;
  }
  EXPECT_GE(count, 11);
}

TEST(TraceReader, MendsTheInvalidJsonThatProfilersWrite) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {kernel(R"(C:\Users\new.py)"), R"(C:\Users\new.py)"},
      {kernel("bad\xFF\x01"), "bad\uFFFD\x01"},
      {kernel(R"(say "hi" now)"), R"(say "hi" now)"},
      {kernel(R"(5" nail)"), R"(5" nail)"},
      {kernel("k", "10", R"("a": inf, "b": -nan, "c": N/A)"), "k"},
      {kernel("k", "10", R"("a": , "b": )"), "k"}};
  for (const auto& [event, name] : cases) {
    for (const size_t place : {0, 1, 2}) {
      std::vector<std::string> events = {kernel("before", "1"), kernel("after", "20")};
      events.insert(events.begin() + place, event);
      const trace::Trace trace = trace::parse_trace(file_of(events));
      ASSERT_EQ(trace.size(), 3) << event << place;
      EXPECT_EQ(trace.name(1), name);
      EXPECT_EQ(trace.report().repaired_events, 1) << event << place;
      EXPECT_FALSE(trace.report().truncated);
    }
  }
}

TEST(TraceReader, LoadsTheWholeEventsOfAFileCutAtAnyByte) {
  const std::string whole = file_of(
      {kernel("a", "1"), kernel("b]}", "10"), kernel("c", "20", R"("x":[{"y":1},{"y":2}])")},
      R"(,"z":1)");
  for (size_t size = whole.find('[') + 1; size < whole.size(); ++size) {
    const std::string cut = whole.substr(0, size);
    size_t complete = 0;
    for (size_t at = cut.find("}}"); at != std::string::npos; at = cut.find("}}", at + 2))
      ++complete;
    const trace::Trace trace = trace::parse_trace(cut);
    EXPECT_EQ(trace.size(), complete) << cut;
    EXPECT_TRUE(trace.report().truncated) << cut;
  }
}

TEST(TraceReader, ReadsManyChunksPlainAndGzipWithOneDamagedEvent) {
  std::vector<std::string> events(30'000);
  for (size_t index = 0; index < events.size(); ++index) {
    events[index] = kernel("k", std::to_string(10 * index + 1), fmt::format(R"("n":{})", index));
  }
  events[20'000] = R"({"ph":"X","name":{{]"oops"})";
  const std::string text = "\xEF\xBB\xBF" + file_of(events);
  for (const std::string& bytes :
       {text, gzipped(text), gzipped(text.substr(0, 999)) + gzipped(text.substr(999))}) {
    const trace::Trace trace = trace::parse_trace(bytes, {.threads = 3});
    ASSERT_EQ(trace.size(), 29'999);
    EXPECT_EQ(trace.report().skipped_events, 1);
    EXPECT_THAT(trace.args(29'998), ::testing::ElementsAre(trace::Arg{"n", "29999"}));
  }
  const std::string packed = gzipped(text);
  EXPECT_TRUE(trace::parse_trace(packed.substr(0, packed.size() / 2)).report().truncated);
}

TEST(TraceReader, KeepsNanosecondsAtEpochScale) {
  const trace::Trace absolute = trace::parse_trace(
      file_of({kernel("a", "1700000000000000.001"), kernel("b", R"("1.700000000000000002e15")")}));
  EXPECT_EQ(absolute.range().begin, 1'700'000'000'000'000'001);
  EXPECT_EQ(absolute.range().length(), 5001);
  const trace::Trace based = trace::parse_trace(
      file_of({kernel("a", "0.001")}, R"(,"baseTimeNanoseconds":1700000000000000000)"));
  EXPECT_EQ(based.range().begin, absolute.range().begin);
}

TEST(TraceReader, PutsPartlyOverlappingSlicesInRowsAndCountsTheirUnion) {
  const trace::Trace trace = trace::parse_trace(file_of({kernel("a", "10"), kernel("b", "13")}));
  EXPECT_EQ(trace.lanes().at(0).rows.size(), 2);
  EXPECT_EQ(summarize(trace).gpu_busy, 8000);
}

TEST(TraceReader, CountsAKernelStampedZeroWithoutStretchingTheAxis) {
  const trace::Trace trace =
      trace::parse_trace(file_of({kernel("a", "0"), kernel("b", "1700000000000000")}));
  EXPECT_EQ(trace.range().length(), 5000);
  EXPECT_EQ(trace.report().skipped_events, 1);
  EXPECT_EQ(trace::parse_trace(file_of({kernel("a", "0"), kernel("b", "10")})).size(), 2);
}

TEST(TraceReader, PairsBeginsWithEndsInABareArray) {
  const trace::Trace trace =
      trace::parse_trace(R"([{"ph":"B","name":"open","pid":"p","tid":"1","ts":1},
      {"ph":"B","name":"inner","pid":"p","tid":1,"ts":2},{"ph":"E","pid":"p","tid":1,"ts":4}])");
  ASSERT_EQ(trace.size(), 2);
  EXPECT_EQ(trace.parent(1), 0);
  EXPECT_EQ(trace.duration(0), 3000);
  EXPECT_EQ(trace.report().repaired_events, 1);
}

TEST(TraceReader, LinesUpRanksAndKeepsLinksWithinEach) {
  const TempFolder folder;
  for (const int rank : {0, 1}) {
    const std::string launch =
        R"({"ph":"X","cat":"cuda_runtime","name":"launch","pid":9,"tid":9,"ts":12,"dur":1,"args":{"correlation":5}})";
    folder.write(fmt::format("{}.json", 1 - rank),
                 file_of({launch, kernel("k", "10", R"("correlation":5)")},
                         fmt::format(R"(,"distributedInfo":{{"rank":{}}},"baseTimeNanoseconds":{})",
                                     rank, 1'000'000 * rank)));
  }
  const trace::Trace trace = trace::read_trace(folder.path());
  ASSERT_EQ(trace.gpu_work().size(), 2);
  for (const int rank : {0, 1}) {
    const trace::SliceId work = trace.gpu_work()[rank];
    EXPECT_EQ(trace.start(work), 10'000 + 1'000'000 * rank);
    EXPECT_EQ(trace.lanes()[trace.lane_of(trace.launch_of(work))].rank, rank);
  }
}

TEST(TraceReader, LabelsKernelsFromFramesAndBackwardOnesThroughFlows) {
  const auto host = [](const char* category, const char* name, int tid, int start, int length,
                       int correlation = 0) {
    return fmt::format(
        R"({{"ph":"X","cat":"{}","name":"{}","pid":9,"tid":{},"ts":{},"dur":{},"args":{{"correlation":{}}}}})",
        category, name, tid, start, length, correlation);
  };
  const trace::Trace trace = trace::parse_trace(
      file_of({host("python_function", "nn.Module: Net_0", 1, 1, 20),
               host("python_function", "nn.Module: Linear_0", 1, 2, 10),
               host("cpu_op", "aten::mm", 1, 3, 5), host("cuda_runtime", "launch", 1, 4, 1, 1),
               host("cpu_op", "autograd::engine::evaluate_function: MmBackward0", 2, 30, 10),
               host("cpu_op", "MmBackward0", 2, 31, 5), host("cuda_runtime", "launch", 2, 32, 1, 2),
               kernel("f", "50", R"("correlation":1)"), kernel("b", "60", R"("correlation":2)"),
               R"({"ph":"s","id":1,"pid":9,"tid":1,"ts":3,"cat":"fwdbwd"})",
               R"({"ph":"f","id":"1","pid":9,"tid":2,"ts":31,"cat":"fwdbwd"})"}));
  const trace::ModuleRow linear = summarize(trace).modules.at(1);
  EXPECT_EQ(linear.path, "Net_0.Linear_0");
  EXPECT_EQ(linear.forward, 5000);
  EXPECT_EQ(linear.backward, 5000);
}

TEST(TraceReader, NamesWhyAFileIsNoTrace) {
  const auto read = [](const std::string& bytes) { return [bytes] { trace::parse_trace(bytes); }; };
  EXPECT_THAT(read(""), throws<InputError>("is empty"));
  EXPECT_THAT(read("PK\x03\x04"), throws<InputError>("not JSON"));
  EXPECT_THAT(read(R"({"a": 1})"), throws<InputError>("no \"traceEvents\""));
  EXPECT_THAT(read("[1, 2]"), throws<InputError>("none of its 2 entries"));
  EXPECT_THAT(read(std::string(100'000, '[')), throws<InputError>("not a trace"));
  EXPECT_THAT(read(gzipped("[" + std::string(200'000'000, ' '))),
              throws<InputError>("inflates more than"));
}

}  // namespace
}  // namespace reprise::testing
