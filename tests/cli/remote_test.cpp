#include <numeric>

#include "base/error.h"
#include "command_line.h"
#include "remote/remote_run.h"
#include "run/config_file.h"
#include "support/ssh_server.h"

namespace reprise::testing {
namespace {

class Remote : public CommandLine {
 protected:
  void SetUp() override {
    REQUIRE_SSHD();
    server.emplace();
  }

  template <typename Condition>
  static void read_until(run::RunLink& link, run::History& history, Condition holds) {
    for (int looks = 0; history.catch_up(link), !holds(); ++looks) {
      if (looks == 6000) throw Error("never came: {}", history.end ? history.end->reason : "");
      std::this_thread::sleep_for(std::chrono::milliseconds(10));
    }
  }

  static std::string failure_of(const remote::Host& where) {
    run::History history;
    read_until(*remote::attach_run(where, "runs/none"), history, [&] { return history.end; });
    return history.end->reason;
  }

  std::optional<SshServer> server;
  remote::Host host{SshServer::host, program_folder() / "reprise"};
};

TEST_F(Remote, ARunIsSwitchedRecordedCutOffAndAttachedAgain) {
  const std::string odd = folder / "-it's \"$(touch hit)\" here";
  run::Settings settings = run::read_config(config);
  settings.insert({{"out", odd}, {"steps", "1000000"}, {"cuda_graph", "off"}});
  host.prefix = "env MARK=1";
  auto link = remote::start_run(host, run::Task::train, settings);
  run::History history;
  link->send(run::SetGraphMode{run::Tier::step});
  link->send(run::Record{2});
  read_until(*link, history, [&] { return !history.recordings.empty(); });
  EXPECT_EQ(history.start->folder, SshServer::host + (":" + odd));
  EXPECT_EQ(history.graph_changes.back().wanted, run::Tier::step);
  const std::string file = history.recordings[0].file;
  EXPECT_EQ(read_file(link->fetch(file)), read_file(std::filesystem::path(odd) / file));
  EXPECT_EQ(read_file(link->fetch_picture(config)), read_file(config));

  server->cut();
  read_until(*link, history, [&] { return link->preparation().ends_with("anything)"); });
  link->send(run::SetLearningRate{0.002});
  const int64_t at_cut = history.step();
  server->mend();
  read_until(*link, history, [&] { return history.control.lr == 0.002; });
  EXPECT_GT(history.step(), at_cut);
  std::vector<int64_t> expected(history.steps.size());
  std::iota(expected.begin(), expected.end(), 1);
  EXPECT_TRUE(std::ranges::equal(history.steps, expected, {}, &run::StepEvent::step));

  link = remote::attach_run(host, odd);
  link->send(run::Stop{});
  history = {};
  read_until(*link, history, [&] { return history.end && !link->live(); });
  EXPECT_EQ(history.end->outcome, run::Outcome::stopped);
  EXPECT_EQ(history.steps.size(), run::read_history(odd).steps.size());
  EXPECT_EQ(history.starts, 1);
  EXPECT_THAT([&] { link->fetch("../tiny.yaml"); }, throws<InputError>("not a file of this run"));
}

TEST_F(Remote, TheCommandLineTrainsResumesAndReadsATrace) {
  const Words on = {"--on", host.name, "--remote-program", host.program};
  Words words = tiny("train", {"--out", out, "--steps", "4", "--record", "2:3"});
  words.insert(words.end(), on.begin(), on.end());
  const Process::Result first = run_reprise(words);
  ASSERT_EQ(first.status, 0) << first.err;
  const auto there = [&](const Words& command) {
    return Process(reprise_command(command), {"REPRISE_REMOTE_PROGRAM=" + host.program}).wait();
  };
  const std::string address = host.name + ":" + out;
  EXPECT_THAT(there({"train", "--resume", address, "--steps", "6"}).out,
              ::testing::HasSubstr("finished at step 6: " + address));
  const std::string trace = "/traces/steps-2-3.json.gz";
  EXPECT_EQ(there({"trace", "summary", address + trace}).out,
            run_reprise({"trace", "summary", out + trace}).out);
  EXPECT_EQ(there({"trace", "summary", address + "/none.json"}).status, 2);
}

TEST_F(Remote, ARefusalOutlivesACutDuringTheStart) {
  run::Settings settings = run::read_config(config);
  // Starting a second rank keeps it busy for long enough.
  settings.insert({{"out", out}, {"freeze", "nosuch"}, {"gpus", "2"}});
  const auto link = remote::start_run(host, run::Task::train, settings);
  run::History history;
  read_until(*link, history, [&] { return link->preparation().starts_with("Waiting for the"); });
  server->cut();
  server->mend();
  read_until(*link, history, [&] { return history.end; });
  EXPECT_THAT(history.end->reason, ::testing::HasSubstr("no module 'nosuch'"));
  EXPECT_FALSE(std::filesystem::exists(out + ".starting"));
}

TEST_F(Remote, SendsAModelFileAlong) {
  const std::string model = folder.write("my model.pt2", std::string(5'000'000, 'x'));
  run::History history;
  const auto link = remote::start_run(host, run::Task::train, {{"model", model}, {"out", out}});
  read_until(*link, history, [&] { return history.end; });
  const size_t begin = history.end->reason.find('/');
  const size_t end = history.end->reason.find("my model.pt2");
  ASSERT_NE(end, std::string::npos) << history.end->reason;
  const std::string sent = history.end->reason.substr(begin, end - begin) + "my model.pt2";
  EXPECT_NE(sent, model);
  EXPECT_TRUE(read_file(sent) == read_file(model));
}

TEST_F(Remote, ExplainsWhatIsWrongWithAHost) {
  using ::testing::HasSubstr;
  EXPECT_THAT(failure_of({"-oProxyCommand=x"}), HasSubstr("is not a host"));
  EXPECT_THAT(failure_of({"two words"}), HasSubstr("is not a host"));
  EXPECT_THAT(failure_of({host.name, "/no/such; reprise"}), HasSubstr("server tarball"));
  EXPECT_THAT(failure_of({host.name, "/bin/echo"}), HasSubstr("did not answer as Reprise"));
  EXPECT_THAT(failure_of(host), HasSubstr("holds no run"));
  const auto other = folder.write("other one", R"(#!/bin/sh
echo 'Welcome'; echo '{"reprise":{"version":"9.0","protocol":999}}')");
  permissions(other, std::filesystem::perms::owner_all);
  EXPECT_THAT(failure_of({host.name, other}), HasSubstr("has Reprise 9.0"));
}

TEST_F(CommandLine, AnotherProgramOfTheSameUserDrivesARun) {
  Process training(reprise_command(tiny("train", {"--out", out, "--steps", "1000000"})));
  wait_for_steps(1);
  const auto link = run::open_run(out);
  EXPECT_TRUE(link->live());
  using Rights = std::filesystem::perms;
  EXPECT_EQ(std::filesystem::status(out + "/commands.jsonl").permissions(),
            Rights::owner_read | Rights::owner_write);
  link->send(run::Stop{});
  EXPECT_EQ(training.wait().status, 0);
  EXPECT_FALSE(link->live());
}

}  // namespace
}  // namespace reprise::testing
