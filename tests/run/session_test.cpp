#include "run/session.h"

#include <cmath>
#include <fstream>

#include "base/error.h"
#include "run/config_file.h"
#include "run/history.h"
#include "support/fake_engine.h"
#include "support/support.h"

namespace reprise::testing {
namespace {

using ::testing::HasSubstr;

class Sessions : public ::testing::Test {
 protected:
  std::unique_ptr<run::Session> start(run::Settings settings = {},
                                      run::Task task = run::Task::train) {
    settings.insert({{"model", "fake"}, {"out", out}});
    return std::make_unique<run::Session>(fake_engine(), task, settings);
  }

  /// Until `enough` holds or the run is over.
  static run::History follow(run::RunLink& link,
                             const std::function<bool(const run::History&)>& enough = {}) {
    run::History history;
    for (bool live = true, more = true; (live || more) && !(enough && enough(history));) {
      live = link.live();
      more = history.catch_up(link).more;
      std::this_thread::yield();
    }
    return history;
  }

  TempFolder folder;
  std::filesystem::path out = folder / "run";
};

TEST_F(Sessions, AFinishedRunReopensAsItWasSeenLive) {
  const run::History live = follow(*start({{"steps", "50"}}));
  const run::History reopened = follow(*run::open_run(out));
  EXPECT_EQ(live.end->outcome, run::Outcome::finished);
  EXPECT_EQ(live.steps.size(), 50);
  EXPECT_EQ(reopened.steps.size(), 50);
  EXPECT_EQ(reopened.offset, live.offset);
  EXPECT_EQ(run::read_config(out / run::config_name).at("architecture.width"), "8");
  EXPECT_THAT(run::list_runs(folder.path()), ::testing::ElementsAre(out));
}

TEST_F(Sessions, CommandsFromManyThreadsApplyAlsoWhilePaused) {
  const auto session = start();
  session->send(run::Pause{});
  {
    std::vector<std::jthread> senders(4);
    for (std::jthread& sender : senders) {
      sender = std::jthread([&] {
        for (int count = 0; count < 50; ++count) {
          session->send(run::SetGraphMode{run::Tier::network});
          session->read_events(0);
        }
      });
    }
  }
  session->send(run::SetLearningRate{0.5});
  const run::History history =
      follow(*session, [](const run::History& so_far) { return so_far.control.lr == 0.5; });
  EXPECT_TRUE(history.control.paused);
  EXPECT_GE(history.graph_changes.size(), 202);
}

TEST_F(Sessions, DestroyingOneStopsItsRun) {
  follow(*start(), [](const run::History& so_far) { return so_far.step() > 3; });
  EXPECT_EQ(follow(*run::open_run(out)).end->outcome, run::Outcome::stopped);
}

TEST_F(Sessions, BadInputEndsItBeforeAnythingIsWritten) {
  for (const run::Settings& settings :
       std::vector<run::Settings>{{{"data", "missing"}}, {{"model", "other"}}, {{"stepz", "1"}}}) {
    const run::History history = follow(*start(settings));
    EXPECT_TRUE(history.end->bad_input);
    EXPECT_FALSE(history.start);
    EXPECT_FALSE(exists(out));
  }
}

TEST_F(Sessions, AnotherRunsFolderIsLeftAlone) {
  follow(*start({{"steps", "3"}}));
  const std::string events = read_file(out / run::events_name);
  EXPECT_THAT(follow(*start()).end->reason, HasSubstr("already holds a run"));
  EXPECT_THAT(follow(*start({{"batch", "3"}}, run::Task::resume)).end->reason,
              HasSubstr("batch cannot change"));
  const run::FolderLock other_process(out);
  EXPECT_THAT(follow(*start({}, run::Task::resume)).end->reason,
              HasSubstr("another run is writing"));
  EXPECT_EQ(read_file(out / run::events_name), events);
}

TEST_F(Sessions, ATornLastLineCostsNothingElse) {
  follow(*start({{"steps", "3"}}));
  std::ofstream(out / run::events_name, std::ios::app) << R"({"event":"step","st)";
  EXPECT_EQ(follow(*run::open_run(out)).steps.size(), 3);
  const run::History resumed = follow(*start({{"steps", "6"}}, run::Task::resume));
  EXPECT_EQ(resumed.damaged_lines, 0);
  EXPECT_EQ(resumed.starts, 2);
  EXPECT_EQ(resumed.steps.size(), 6);
}

TEST_F(Sessions, AnEventCannotNameAFileOutsideItsRun) {
  const auto session = start({{"steps", "1"}});
  follow(*session);
  EXPECT_EQ(session->fetch("traces/a.json"), out / "traces/a.json");
  for (const char* name : {"../other", "/etc/hostname", "traces/../../other"})
    EXPECT_THROW(session->fetch(name), InputError);
}

TEST(Events, KeepTheirPublishedFormAndSurviveNanAndBadBytes) {
  const auto step = run::parse_event(
      R"({"event": "step", "step": 1, "loss": 7.62, "ms": 17.1, "mode": "replay", "new": 1})");
  EXPECT_EQ(std::get<run::StepEvent>(step.value()).mode, run::StepMode::replay);
  EXPECT_THAT(run::to_json(run::GraphEvent{.state = run::GraphState::fallback}),
              HasSubstr(R"("state":"fallback")"));
  EXPECT_TRUE(std::isnan(
      std::get<run::StepEvent>(*run::parse_event(run::to_json(run::StepEvent{.loss = NAN}))).loss));
  EXPECT_EQ(
      std::get<run::EvalEvent>(*run::parse_event(run::to_json(run::EvalEvent{.sample = "a\xFF\n"})))
          .sample,
      "a\uFFFD\n");
  EXPECT_FALSE(run::parse_event(std::string(100'000, '[')));
}

}  // namespace
}  // namespace reprise::testing
