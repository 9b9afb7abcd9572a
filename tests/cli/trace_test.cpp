#include <nlohmann/json.hpp>

#include "support/support.h"

namespace reprise::testing {
namespace {

class TraceCommands : public ::testing::Test {
 protected:
  std::string kernels(const std::string& name, int duration) const {
    const auto kernel = [&](const std::string& called, int start, int length) {
      return nlohmann::json{{"ph", "X"}, {"cat", "kernel"}, {"name", called}, {"pid", 0},
                            {"tid", 7},  {"ts", start},     {"dur", length}};
    };
    return folder.write(
        name,
        nlohmann::json{kernel("=1+\"a\",b", 1000, duration), kernel("plain", 3000, 5)}.dump());
  }

  TempFolder folder;
};

TEST_F(TraceCommands, CsvKeepsNamesAsText) {
  EXPECT_EQ(run_reprise({"trace", "summary", kernels("a.json", 20), "--csv"}).out,
            "name,count,total_ns\r\n\"'=1+\"\"a\"\",b\",1,20000\r\n\"plain\",1,5000\r\n");
  EXPECT_THAT(run_reprise({"trace", "summary", kernels("a.json", 20), "--csv", "Findings"}).out,
              ::testing::StartsWith("cause,title,lost_ns"));
  EXPECT_EQ(run_reprise({"trace", "summary", kernels("a.json", 20), "--csv", "other"}).status, 2);
}

TEST_F(TraceCommands, DiffPutsTheLargestChangeFirst) {
  const auto changes = nlohmann::json::parse(
      run_reprise({"trace", "diff", kernels("a.json", 20), kernels("b.json", 2), "--json"}).out);
  EXPECT_EQ(changes["kernels"][0]["change_ns"], -18'000);
  EXPECT_EQ(changes["kernels"][1]["name"], "plain");
}

TEST_F(TraceCommands, ExportsARangeAndOverwritesNothing) {
  const std::string file = kernels("a.json", 20);
  const std::string part = folder / "part.JSON.GZ";
  EXPECT_EQ(run_reprise({"trace", "export", file, part, "--range", "1.5:3"}).status, 0);
  const auto summary = nlohmann::json::parse(run_reprise({"trace", "summary", part, "--json"}).out);
  EXPECT_EQ(summary["gpu_busy_ns"], 5000);
  EXPECT_THAT(run_reprise({"trace", "export", part, file}).err, ::testing::HasSubstr("exists"));
  EXPECT_THAT(run_reprise({"trace", "summary", file, "--range", "7:9"}).err,
              ::testing::HasSubstr("holds nothing"));
}

}  // namespace
}  // namespace reprise::testing
