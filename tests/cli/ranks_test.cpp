#include <nlohmann/json.hpp>

#include <csignal>
#include <fstream>

#include "command_line.h"

namespace reprise::testing {
namespace {

class Ranks : public CommandLine {
 protected:
  static auto near_losses_in(const std::string& run_folder) {
    return ::testing::Pointwise(::testing::DoubleNear(1e-5), losses_in(run_folder));
  }

  /// The one process with this rank that shares our cache folder.
  static int process_of_rank(int rank) {
    const std::string own = std::getenv("XDG_CACHE_HOME");
    for (const std::filesystem::path& process : std::filesystem::directory_iterator("/proc")) {
      std::set<std::string> variables;
      std::ifstream file(process / "environ");
      for (std::string entry; std::getline(file, entry, '\0');) variables.insert(entry);
      if (variables.contains("XDG_CACHE_HOME=" + own) &&
          variables.contains("RANK=" + std::to_string(rank))) {
        return std::stoi(process.filename());
      }
    }
    throw std::runtime_error("no such rank");
  }

  std::string alone = folder / "alone";
};

TEST_F(Ranks, TwoMatchOneOnTheJointBatchAcrossAResume) {
  const Words both = {"--accumulate", "2", "--schedule", "constant", "--warmup-steps", "2"};
  const auto train = [&](Words more) {
    more.insert(more.end(), both.begin(), both.end());
    const Process::Result result = run_reprise(tiny("train", more));
    EXPECT_EQ(result.status, 0) << result.err;
  };
  train({"--out", alone, "--steps", "20", "--batch", "4"});
  train({"--out", out, "--steps", "10", "--gpus", "2", "--record", "3:4"});
  ASSERT_EQ(run_reprise({"train", "--resume", out, "--steps", "20"}).status, 0);
  EXPECT_THAT(losses_in(out), near_losses_in(alone));
  const run::History history = run::read_history(out);
  EXPECT_EQ(history.steps[0].items, run::read_history(alone).steps[0].items);

  const auto summary = nlohmann::json::parse(
      run_reprise({"trace", "summary", out + "/" + history.recordings.at(0).file, "--json"}).out);
  ASSERT_EQ(summary["steps"].size(), 4);
  EXPECT_EQ(summary["steps"][3]["rank"], 1);
}

TEST_F(Ranks, TakeCommandsTogetherAndOutliveAKilledOne) {
  Process training(
      reprise_command(tiny("train", {"--out", out, "--steps", "1000000", "--gpus", "2"})));
  wait_for_steps(1);
  const auto link = run::open_run(out);
  for (const run::Command& command :
       std::vector<run::Command>{run::SetFrozen{"model.embed_tokens"}, run::Compare{}, run::Check{},
                                 run::Pause{}, run::Save{}, run::Resume{}}) {
    link->send(command);
  }
  const auto has_gone_on = [](const run::History& history) {
    return history.end || (!history.checks.empty() && history.step() > history.checks[0].step + 3);
  };
  while (!has_gone_on(run::read_history(out)))
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
  EXPECT_EQ(run::read_history(out).comparisons.at(0).eager_to_eager.parameters, 0);

  ::kill(process_of_rank(1), SIGKILL);
  const Process::Result killed = training.wait();
  EXPECT_EQ(killed.status, 1);
  EXPECT_THAT(killed.err, ::testing::HasSubstr("another rank was killed"));
  const std::string more = std::to_string(run::read_history(out).step() + 5);
  EXPECT_EQ(run_reprise({"train", "--resume", out, "--steps", more}).status, 0);
  EXPECT_GT(run::read_history(out).start->step, 0);
}

TEST_F(Ranks, RunUnderTorchrun) {
  REQUIRE_REFERENCE_PYTHON();
  ASSERT_EQ(run_reprise(tiny("train", {"--out", alone, "--steps", "5", "--batch", "4"})).status, 0);
  Words command = reprise_command(tiny("train", {"--out", out, "--steps", "5"}));
  command.insert(command.begin(),
                 {std::getenv("REPRISE_TEST_PYTHON"), "-m", "torch.distributed.run", "--standalone",
                  "--local-addr=127.0.0.1", "--nproc-per-node=2", "--no-python"});
  const Process::Result result = Process(command, {"GLOO_SOCKET_IFNAME=lo"}).wait();
  ASSERT_EQ(result.status, 0) << result.err;
  EXPECT_THAT(losses_in(out), near_losses_in(alone));
}

TEST_F(Ranks, SlurmNeedsAnAddress) {
  const Process::Result result = Process(reprise_command(tiny("train", {"--out", out})),
                                         {"SLURM_STEP_NUM_TASKS=2", "SLURM_PROCID=1"})
                                     .wait();
  EXPECT_EQ(result.status, 2);
  EXPECT_THAT(result.err, ::testing::HasSubstr("set MASTER_ADDR"));
}

}  // namespace
}  // namespace reprise::testing
