#include <clocale>

#include "base/error.h"
#include "base/text.h"
#include "run/config_file.h"
#include "run/report.h"
#include "support/support.h"

namespace reprise::testing {
namespace {

run::Settings read_yaml(const std::string& text) {
  const TempFolder folder;
  return run::read_config(folder.write("config.yaml", text));
}

TEST(Config, ReadsAFileAsUsersTypeIt) {
  const run::Settings clean =
      read_yaml("seq_len: 1000\nlr: 0.001\ncuda_graph: \"off\"\nfreeze: a,b\n");
  EXPECT_EQ(read_yaml("\xEF\xBB\xBF# mine\r\nSeq-Len: 1_000 \r\n\r\nLR: 1e-3\r\ncuda_graph: "
                      "False\r\nfreeze: [a, b]\r\nseed:\r\n"),
            clean);
}

TEST(Config, NamesTheFileTheLineAndTheCause) {
  const std::map<std::string, std::string> errors = {
      {"lr: 1\nstepz: 3", "config.yaml:2: unknown setting 'stepz'; did you mean 'steps'?"},
      {"learning_rate: 1", "did you mean 'lr'?"},
      {"lr: 0,001", "config.yaml:1: lr: '0,001' is not a number; write decimals with a point"},
      {"seq_len: 0", "below the least"},
      {"batch: 2.5", "not a whole number"},
      {"lr: 1\nLR: 2", "config.yaml:2: lr is already set on line 1"},
      {"optimizer: adam", "did you mean 'adamw'?"},
      {"record: 5", "not FIRST:LAST"},
      {"format_version: 2", "update Reprise"},
      {"lr: [1", "not valid YAML"},
      {std::string(100'000, '['), "not valid YAML"},
      {"", "key: value"}};
  for (const auto& [text, message] : errors) {
    EXPECT_THAT([&text = text] { read_yaml(text); }, throws<InputError>(message));
  }
}

TEST(Config, TakesRelativePathsFromItsFolder) {
  const TempFolder folder;
  EXPECT_EQ(run::read_config(folder.write("a/config.yaml", "data: ./text.txt")).at("data"),
            folder / "a/text.txt");
}

TEST(Config, KnowsOnlyTheModelsSizesAndOneLength) {
  const run::Settings defaults = {{"steps", "5"}, {"architecture.width", "8"}};
  EXPECT_THAT([&] { run::make_config(defaults, {{"architecture.widht", "1"}}); },
              throws<InputError>("did you mean 'width'?"));
  EXPECT_EQ(run::make_config(defaults, {{"epochs", "2"}}).steps, 0);
  EXPECT_THAT([&] { run::make_config(defaults, {{"epochs", "2"}, {"steps", "2"}}); },
              throws<InputError>("both steps"));
}

RC_GTEST_PROP(Config, SurvivesBeingWrittenAndRead,
              (uint32_t steps, uint32_t mantissa, bool deterministic)) {
  const auto name =
      *rc::gen::container<std::string>(rc::gen::elementOf(std::string("ab #:'\"\\[{-%")));
  const run::Settings settings = run::to_settings({.data = "/" + name + "x",
                                                   .steps = steps,
                                                   .lr = mantissa / 7e9,
                                                   .deterministic = deterministic,
                                                   .architecture = {{"width", 1e-5}}});
  RC_ASSERT(read_yaml(run::to_yaml(settings)) == settings);
}

TEST(Config, ReadsAndWritesTheSameInAGermanLocale) {
  const run::Settings settings = run::to_settings({.lr = 0.25});
  const std::string yaml = run::to_yaml(settings);
  const std::string json = run::to_json(run::StepEvent{.loss = 1234.5});
  if (!std::setlocale(LC_ALL, "de_DE.UTF-8"))
    GTEST_SKIP() << "the locale de_DE.UTF-8 is not installed";
  EXPECT_EQ(run::to_yaml(run::to_settings(run::make_config({}, read_yaml(yaml)))), yaml);
  EXPECT_EQ(run::to_json(*run::parse_event(json)), json);
  std::setlocale(LC_ALL, "C");
}

TEST(Words, FormatFiguresAndDisarmControlCharacters) {
  EXPECT_EQ(format_count(6163712), "6,163,712");
  EXPECT_EQ(format_nanoseconds(12'345), "12.3 µs");
  EXPECT_EQ(format_clock(3723), "1:02:03");
  EXPECT_EQ(printable("a\x1b[2Jb").find('\x1b'), std::string::npos);
}

TEST(Words, AComparisonTellsNoiseFromAFault) {
  run::CompareEvent comparison{
      .eager = {.step_ms = 8}, .tier = run::Tier::step, .replay = {.step_ms = 2}};
  EXPECT_EQ(verdict(comparison), "Replay is 4.0× faster and gives identical results.");
  comparison.replay_to_eager.loss = 2e-4;
  EXPECT_THAT(verdict(comparison), ::testing::HasSubstr("DIFFER"));
  comparison.eager_to_eager.loss = 1e-4;
  EXPECT_THAT(verdict(comparison), ::testing::HasSubstr("about as much"));
}

}  // namespace
}  // namespace reprise::testing
