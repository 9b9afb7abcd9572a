#include <nlohmann/json.hpp>

#include <csignal>
#include <random>
#include <thread>

#include "command_line.h"

namespace reprise::testing {
namespace {

using nlohmann::json;
using ::testing::HasSubstr;

TEST_F(CommandLine, ListsModelsAndExaminesTheMachine) {
  EXPECT_THAT(json::parse(run_reprise({"models", "--json"}).out).get<std::vector<json>>(),
              ::testing::IsSupersetOf({json{{"name", "llama3-debug"}, {"parameters", 6163712}},
                                       json{{"name", "llama3-1b"}, {"parameters", 1235814400}}}));
  const Process::Result doctor = run_reprise({"doctor"});
  EXPECT_EQ(doctor.status, 0);
  for (const char* subject : {"GPU", "Driver", "LibTorch", "CUPTI"})
    EXPECT_THAT(doctor.out, HasSubstr(subject));
}

TEST_F(CommandLine, TakesNoLibraryFromTheCurrentFolder) {
  const TempFolder downloads;
  // The program needs the first, and the engine the second.
  for (const char* library : {"libstdc++.so.6", "libpng16.so.16"}) downloads.write(library, "");
  const Process::Result result =
      Process({"env", "-C", downloads.path(), program_folder() / "reprise", "models"}).wait();
  EXPECT_EQ(result.status, 0) << result.err;
}

TEST_F(CommandLine, TrainsRecordsAndSummarizesOnACpu) {
  const Process::Result result =
      run_reprise(tiny("train", {"--out", out, "--steps", "6", "--record", "2:3", "--json"}));
  ASSERT_EQ(result.status, 0) << result.err;
  EXPECT_EQ(json::parse(result.out).at("outcome"), "finished");
  EXPECT_THAT(result.err, HasSubstr("Eager: no CUDA device"));
  const json summary = json::parse(
      run_reprise({"trace", "summary", out + "/traces/steps-2-3.json.gz", "--json"}).out);
  EXPECT_EQ(summary.at("gpu_events"), 0);
  EXPECT_EQ(summary.at("modules").at(0).at("name"), "model");
  EXPECT_EQ(summary.at("steps").size(), 2);
}

TEST_F(CommandLine, RefusesBadInputBeforeWritingAnything) {
  const std::vector<std::pair<Words, std::string>> cases = {
      {{"--data", folder / "none.txt"}, "none.txt: No such file"},
      {{"--data", folder.write("empty.txt", "")}, "empty.txt: the file is empty"},
      {{"--data", folder.write("short.txt", "abc")}, "short.txt: too short"},
      {{"--data", folder.path()}, "is a folder"},
      {{"--model", "llama3-debgu"}, "did you mean 'llama3-debug'?"},
      {{"--stesp", "3"}, "did you mean '--steps'?"},
      {{"--steps", "many"}, "'many' is not a number"},
      {{"--device", "tpu"}, "not auto, cpu, cuda"},
      {{"--architecture", "hiden_size=4"}, "did you mean 'hidden_size'?"},
      {{"--weights", config}, "not a safetensors file"}};
  for (auto [words, message] : cases) {
    words.insert(words.end(), {"--out", out});
    const Process::Result result = run_reprise(tiny("train", words));
    EXPECT_EQ(result.status, 2) << message;
    EXPECT_THAT(result.err, HasSubstr(message));
    EXPECT_FALSE(std::filesystem::exists(out));
  }
  EXPECT_EQ(run_reprise({"train", "--resume", folder.path()}).status, 2);
  EXPECT_EQ(run_reprise({"trace", "summary", config}).status, 2);
}

TEST_F(CommandLine, TwentyStepsAndAResumeEqualForty) {
  ASSERT_EQ(run_reprise(tiny("train", {"--out", folder / "whole", "--steps", "40"})).status, 0);
  ASSERT_EQ(run_reprise(tiny("train", {"--out", out, "--steps", "20"})).status, 0);
  EXPECT_THAT(run_reprise({"train", "--resume", out, "--steps", "10"}).err,
              HasSubstr("already at step 20"));
  ASSERT_EQ(run_reprise({"train", "--resume", out, "--steps", "40"}).status, 0);
  EXPECT_EQ(losses_in(out), losses_in(folder / "whole"));
}

TEST_F(CommandLine, CtrlCSavesAndASecondProcessIsKeptOut) {
  Process training(reprise_command(tiny("train", {"--out", out, "--steps", "1e9"})));
  wait_for_steps(1);
  EXPECT_THAT(run_reprise({"train", "--resume", out}).err, HasSubstr("another run is writing"));
  EXPECT_THAT(run_reprise(tiny("train", {"--out", out})).err, HasSubstr("already holds a run"));
  training.signal(SIGINT);
  EXPECT_EQ(training.wait().status, 0);
  const run::History history = run::read_history(out);
  EXPECT_EQ(history.end->outcome, run::Outcome::stopped);
  EXPECT_EQ(history.checkpoints.back().step, history.step());
}

TEST_F(CommandLine, ARunKilledAtFiftyMomentsResumesToTheSameLosses) {
  std::mt19937 random(2027);  // NOLINT(bugprone-random-generator-seed)
  const Words endless = {"--steps",      "1e9", "--schedule",   "constant",
                         "--save-every", "1",   "--eval-every", "7"};
  Words first = tiny("train", endless);
  first.insert(first.end(), {"--out", out});
  for (int kills = 0; kills < 50; ++kills) {
    Process training(reprise_command(kills == 0 ? first : Words{"train", "--resume", out}));
    wait_for_steps(kills + 1);
    std::this_thread::sleep_for(std::chrono::microseconds(random() % 40'000));
    training.signal(SIGKILL);
    ASSERT_EQ(training.wait().status, 128 + SIGKILL);
  }
  const std::string steps = std::to_string(run::read_history(out).step() + 5);
  ASSERT_EQ(run_reprise({"train", "--resume", out, "--steps", steps}).status, 0);
  first.insert(first.end(), {"--out", folder / "whole", "--steps", steps});
  ASSERT_EQ(run_reprise(first).status, 0);
  EXPECT_EQ(losses_in(out), losses_in(folder / "whole"));
}

TEST_F(CommandLine, ADiskThatTakesNoMoreLeavesARunThatResumes) {
  ASSERT_EQ(run_reprise(tiny("train", {"--out", out, "--steps", "5"})).status, 0);
  const std::string checkpoint = read_file(out / std::filesystem::path(run::last_checkpoint_name));
  // Past this size writes fail, in the checkpoint and in the middle of a line of events.
  Words limited = reprise_command({"train", "--resume", out, "--steps", "90"});
  limited.insert(limited.begin(), {"/usr/bin/prlimit", "--fsize=6000"});
  const Process::Result result = Process(limited).wait();
  EXPECT_EQ(result.status, 1);
  EXPECT_THAT(result.err, HasSubstr("cannot write " + out));
  EXPECT_EQ(read_file(out / std::filesystem::path(run::last_checkpoint_name)), checkpoint);
  ASSERT_EQ(run_reprise({"train", "--resume", out}).status, 0);
  EXPECT_EQ(losses_in(out).size(), 90);
}

TEST_F(CommandLine, AResumeKeepsABetterBestAndTakesAGivenRate) {
  ASSERT_EQ(run_reprise(tiny("train", {"--out", out, "--steps", "200"})).status, 0);
  const std::filesystem::path best = std::filesystem::path(out) / run::best_checkpoint_name;
  const std::string before = read_file(best);
  remove(std::filesystem::path(out) / run::last_checkpoint_name);
  EXPECT_THAT(run_reprise({"train", "--resume", out, "--steps", "5"}).err,
              HasSubstr("starts again"));
  EXPECT_EQ(read_file(best), before);
  ASSERT_EQ(run_reprise({"train", "--resume", out, "--steps", "6", "--lr", "0.5"}).status, 0);
  EXPECT_EQ(run::read_history(out).control.lr, 0.5);
  const std::string other = folder.write("other.txt", std::string(1000, 'x'));
  EXPECT_THAT(run_reprise({"train", "--resume", out, "--data", other}).err,
              HasSubstr("the data now has 1,000 bytes"));
}

TEST_F(CommandLine, DataThatShrinksMidRunEndsItWithACheckpoint) {
  const std::string text = folder.write("text.txt", std::string(100'000, 'x'));
  Process training(
      reprise_command(tiny("train", {"--out", out, "--steps", "1e9", "--data", text})));
  wait_for_steps(1);
  folder.write("text.txt", "x");
  EXPECT_THAT(training.wait().err, HasSubstr("text.txt: the file has become shorter"));
  EXPECT_EQ(run::read_history(out).checkpoints.back().step, run::read_history(out).step());
}

TEST_F(CommandLine, ADivergingRunFailsAndSaysAtWhichStep) {
  const Process::Result result = run_reprise(tiny("train", {"--out", out, "--lr", "1e30"}));
  EXPECT_EQ(result.status, 1);
  EXPECT_THAT(result.err, ::testing::ContainsRegex("became (NaN|infinite) at step [0-9]"));
  EXPECT_THAT(run_reprise(tiny("compare", {"--lr", "1e30"})).err,
              HasSubstr("lower the learning rate"));
}

TEST_F(CommandLine, ComparesAndChecksWithoutAGpu) {
  const json comparison = json::parse(run_reprise(tiny("compare", {"--json"})).out);
  EXPECT_EQ(comparison.at("tier"), "off");
  EXPECT_THAT(comparison.at("reason").get<std::string>(), HasSubstr("no CUDA device"));
  EXPECT_EQ(comparison.at("eager_to_eager").at("parameters"), 0);
  EXPECT_THAT(run_reprise(tiny("check", {})).out,
              HasSubstr("Nothing in 3 steps would block capture"));
}

}  // namespace
}  // namespace reprise::testing
