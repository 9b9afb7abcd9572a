#include <ATen/ops/empty.h>
#include <nlohmann/json.hpp>

#include <ranges>

#include "base/text.h"
#include "engine_support/harness.h"
#include "models/exported/recipe.h"
#include "models/exported/translation.h"
#include "support/exported_cases.h"

namespace reprise::testing {
namespace {

using ::testing::HasSubstr;

run::Settings on_case(const std::string& model, const std::string& data, run::Settings more = {}) {
  more.insert({{"model", exported_case(model + ".pt2")},
               {"data", data.starts_with("builtin:") ? data : exported_case(data)},
               {"steps", "12"},
               {"eval_every", "4"},
               {"warmup_steps", "0"},
               {"precision", "fp32"},
               {"lr", "0.01"}});
  return more;
}

run::Settings medley(run::Settings more = {}) {
  return on_case("medley", "table.safetensors", std::move(more));
}

nlohmann::json expected(const std::string& name) {
  return nlohmann::json::parse(read_file(exported_case("expected.json"))).at(name);
}

std::vector<std::string> sources(const run::Settings& settings) {
  const run::ModelSummary summary = models::exported::summarize(
      run::make_config(models::find_model(settings.at("model")).defaults, settings));
  EXPECT_EQ(summary.problem, "");
  return {std::from_range,
          summary.inputs | std::views::transform(&run::ModelSummary::Input::source)};
}

class Exported : public OnDevice {
 protected:
  void SetUp() override {
    REQUIRE_REFERENCE_PYTHON();
    OnDevice::SetUp();
  }

  static double last_metric(const Trained& run, const std::string& name) {
    return run.history.evaluations.back().metrics.at(name);
  }
};
RUN_ON_BOTH_DEVICES(Exported);

TEST_P(Exported, ReplaysAsEagerInEachTierAndPrecision) {
  for (const char* tier : {"on", "network"}) {
    for (const char* precision : {"fp32", on_gpu() ? "auto" : "bf16"}) {
      const Trained run = expect_equals_eager(
          {medley({{"cuda_graph", tier}, {"precision", precision}, {"ema", "0.9"}})});
      EXPECT_EQ(run.count(run::StepMode::replay), 9) << tier << " " << precision;
      EXPECT_EQ(run.checkpoint.at("calls").item<int64_t>(), 5 + 12);
    }
  }
}

TEST_P(Exported, NeedsNoExampleInputs) {
  const Trained bare = train({on_case("medley_bare", "table.safetensors")});
  EXPECT_EQ(bare.count(run::StepMode::replay), 9);
  EXPECT_TRUE(identical(bare, train({medley()})));
  EXPECT_TRUE(identical(train({on_case("junk_sample", "table.safetensors")}),
                        train({on_case("classifier", "table.safetensors")})));
}

TEST_P(Exported, ValidationLeavesNoMark) {
  const Trained often = train({medley({{"eval_every", "1"}})});
  const Trained once = train({medley({{"eval_every", "100"}})});
  EXPECT_EQ(often.losses(), once.losses());
  EXPECT_TRUE(identical(often.checkpoint, once.checkpoint));
  EXPECT_EQ(often.history.evaluations.back().metrics, once.history.evaluations.back().metrics);
}

TEST_P(Exported, ValidatesAsTheModuleInEvalMode) {
  const auto trainer =
      make_trainer(on_case("medley_known", "eight.safetensors", {{"validation_share", "0"}}));
  const models::Evaluation evaluation = trainer->evaluate();
  EXPECT_NEAR(evaluation.metrics.at("loss"), expected("medley").get<double>(), 1e-5);
  EXPECT_TRUE(evaluation.metrics.contains("hits"));
  EXPECT_EQ(trainer->recipe().notes().size(), 1);
}

TEST_P(Exported, ValidatesWithASecondExport) {
  run::Settings settings = on_case("noisy", "eight.safetensors", {{"validation_share", "0"}});
  {
    const auto trainer = make_trainer(settings);
    EXPECT_THAT(trainer->recipe().notes().back(), HasSubstr("randn_like in blocks.0 draws random"));
    const at::Tensor random = trainer->device().generator().get_state();
    EXPECT_EQ(trainer->evaluate().score, trainer->evaluate().score);
    EXPECT_TRUE(random.equal(trainer->device().generator().get_state()));
  }
  settings["eval_model"] = exported_case("noisy_eval.pt2");
  const auto trainer = make_trainer(settings);
  const double before = trainer->evaluate().metrics.at("loss");
  EXPECT_NEAR(before, expected("noisy").get<double>(), 1e-5);
  run_steps(*trainer, 10);
  EXPECT_LT(trainer->evaluate().metrics.at("loss"), before);
}

TEST_P(Exported, AveragesOverTheLabelsThatCount) {
  const auto trainer =
      make_trainer(on_case("tagger", "padded.safetensors", {{"shuffle", "false"}}));
  EXPECT_NEAR(trainer->evaluate().metrics.at("loss"),
              std::stod(read_file(exported_case("padded_loss.txt"))), 1e-5);
  EXPECT_EQ(run_steps(*trainer, 1).at(0), 0);
}

TEST_P(Exported, AnExportFollowsTheRunAndOverwritesNothingElse) {
  const Trained early = train({medley(), {{4, run::Stop{}}}});
  const std::string folder = early.folder->path();
  early.folder->write("config.yaml", "model: medley.pt2");
  early.folder->write("events.jsonl", "");
  const auto exported = [&] {
    EXPECT_EQ(run_reprise({"export", folder}).status, 0);
    return read_file(folder + "/model.safetensors");
  };
  const std::string first = exported();
  train({medley()}, &early);
  EXPECT_TRUE(exported() != first);
  const std::string last = folder + "/checkpoints/last.safetensors";
  EXPECT_THAT(run_reprise({"export", folder, "--out", last}).err,
              HasSubstr("would be overwritten"));
  EXPECT_EQ(run_reprise({"export", last}).status, 0);
  EXPECT_TRUE(exists(*early.folder / "last.safetensors"));
}

TEST_P(Exported, ResumesAsIfUnbroken) {
  const Trained stopped = train({medley(), {{4, run::Stop{}}}});
  EXPECT_TRUE(identical(train({medley()}, &stopped), train({medley()})));
}

TEST_P(Exported, StartsFromAStateDictAndKeepsItsFrozenWeights) {
  const Trained other = train({on_case("medley_known", "table.safetensors")});
  const std::string file = *other.folder / "model.safetensors";
  ASSERT_EQ(run_reprise({"export", other.folder->path(), "--out", file}).status, 0);
  data::TensorFile state_dict = data::read_safetensors(file);
  EXPECT_EQ(state_dict.tensors.at("calls").scalar_type(), at::kInt);
  EXPECT_TRUE(state_dict.tensors.at("tied.weight").equal(state_dict.tensors.at("body.0.weight")));
  EXPECT_FALSE(state_dict.tensors.contains("drift"));

  const run::Settings settings = medley({{"weights", file}});
  const Trained stopped = train({settings, {{4, run::Stop{}}}});
  const Trained run = train({settings}, &stopped);
  EXPECT_TRUE(run.checkpoint.at("frozen.weight").equal(other.checkpoint.at("frozen.weight")));
  EXPECT_NEAR(run.checkpoint.at("drift")[0].item<double>(), std::pow(0.99, 12), 1e-5);
}

TEST_P(Exported, TakesATiedWeightByEitherNameAndAModuleCalledEma) {
  const auto from = [&](const std::string& weights) {
    return train({on_case("averaging", "averaging.safetensors",
                          {{"weights", weights}, {"lr", "0"}, {"validation_share", "0"}})});
  };
  const double wanted = std::stod(read_file(exported_case("averaging_loss.txt")));
  EXPECT_NEAR(from(exported_case("averaging_twin.safetensors")).losses().at(0), wanted, 1e-5);
  const Trained run = from(exported_case("averaging_weights.safetensors"));
  EXPECT_NEAR(run.losses().at(0), wanted, 1e-5);
  EXPECT_NEAR(from(run.folder->path()).losses().at(0), wanted, 1e-5);

  const std::string file = *run.folder / "state_dict.safetensors";
  ASSERT_EQ(run_reprise({"export", run.folder->path(), "--out", file}).status, 0);
  EXPECT_NEAR(from(file).losses().at(0), wanted, 1e-5);
  data::TensorFile untied = data::read_safetensors(file);
  untied.tensors["twin.weight"] = untied.tensors["twin.weight"].add(1);
  data::write_safetensors(file, untied);
  EXPECT_THAT([&] { from(file); }, throws<InputError>("differ, and the model ties them"));
}

TEST_P(Exported, AsksWhetherATensorAsLongAsABatchIsWhole) {
  run::Settings settings =
      on_case("mixing", "mixing.safetensors", {{"lr", "0"}, {"validation_share", "0"}});
  EXPECT_THAT([&] { make_trainer(settings); }, throws<InputError>("table=table:whole"));
  settings["inputs"] = "table=table";
  EXPECT_EQ(sources(settings).at(1), "the tensor table");
  settings["inputs"] = "table=table:whole";
  const Trained run = train({settings});
  const double wanted = std::stod(read_file(exported_case("mixing_loss.txt")));
  EXPECT_THAT(run.losses(), ::testing::Each(::testing::DoubleNear(wanted, 1e-5)));
  EXPECT_NEAR(last_metric(run, "loss"), wanted, 1e-5);
}

TEST_P(Exported, FallsBackAtAHostReadAndNamesItsModule) {
  const run::Settings settings = on_case("host_read", "table.safetensors");
  const Trained run = expect_equals_eager({settings});
  EXPECT_EQ(run.history.graph_changes.back().state, run::GraphState::fallback);
  EXPECT_THAT(run.history.graph_changes.back().reason,
              HasSubstr("host read by aten::item in blocks.0"));
  const Trained checked = train({.settings = settings, .task = run::Task::check});
  EXPECT_EQ(checked.history.checks.at(0).blockers.at(0).module, "blocks.0");
}

TEST_P(Exported, TakesEitherBranchOfACondition) {
  const Trained run =
      train({on_case("branches", "signs.safetensors",
                     {{"lr", "0"}, {"shuffle", "false"}, {"validation_share", "0"}})});
  ASSERT_EQ(run.losses().size(), 12);
  for (size_t step = 0; step < 12; ++step)
    EXPECT_NEAR(run.losses()[step], expected("branches").at(step % 2).get<double>(), 1e-4);
}

TEST_P(Exported, LearnsClassesFromAFolderOfImages) {
  const Trained run = expect_equals_eager(
      {on_case("eyes", "colors", {{"steps", "30"}, {"validation_share", "0.3"}})});
  EXPECT_EQ(run.history.start->data, "30 images of 3 classes, 9 of them for validation");
  EXPECT_EQ(run.count(run::StepMode::replay), 27);
  EXPECT_EQ(last_metric(run, "accuracy"), 1);
}

TEST_P(Exported, CutsAndScalesImagesAsPillowDoes) {
  const auto trainer =
      make_trainer(on_case("eyes", "colors", {{"shuffle", "false"}, {"validation_share", "0"}}));
  const auto on_host = [](at::IntArrayRef shape, at::ScalarType type) {
    return at::empty(shape, type);
  };
  const graph::Tree batch =
      trainer->recipe().batch(0, on_host).tensors.transformed([&](const at::Tensor& tensor) {
        return tensor.to(trainer->device().where());
      });
  const at::Tensor wanted =
      data::read_safetensors(exported_case("first_image.safetensors")).tensors.at("x");
  // One level of 255 is 0.018 here.
  EXPECT_LT(trainer->recipe()
                .prepare(batch)
                .tensors()
                .at(0)[0]
                .cpu()
                .sub(wanted)
                .abs()
                .max()
                .item<double>(),
            0.02);
}

TEST_P(Exported, LearnsTheNextTokenWhoeverShiftsTheLabels) {
  for (const char* model : {"shifting", "stealthy", "unshifting"}) {
    const run::Settings settings =
        on_case(model, "builtin:stories",
                {{"steps", "60"}, {"lr", "0.3"}, {"eval_every", "60"}, {"batch", "4"}});
    const Trained run = train({settings});
    EXPECT_EQ(run.count(run::StepMode::replay), 57);
    // Labels that repeat the input would bring it to 0.
    EXPECT_THAT(last_metric(run, "loss"), ::testing::AllOf(::testing::Gt(1), ::testing::Lt(3.3)));
    EXPECT_THAT(
        sources(settings),
        ::testing::ElementsAre("the text's bytes", "ones",
                               HasSubstr(model[0] == 's' ? "the model shifts" : "one further on")));
  }
}

TEST_P(Exported, FitsATargetByMeanSquaredError) {
  const TempFolder folder;
  const at::Tensor x = data::read_safetensors(exported_case("table.safetensors")).tensors.at("x");
  const at::Tensor wanted = x.narrow(1, 0, 3).tanh();
  data::write_safetensors(
      folder / "data.safetensors",
      {{{"a", x}, {"b", wanted}, {"val.a", x.slice(0, 0, 8)}, {"val.b", wanted.slice(0, 0, 8)}}});
  const Trained run =
      train({on_case("classifier", folder / "data.safetensors",
                     {{"inputs", "x=a"}, {"steps", "100"}, {"lr", "0.1"}, {"eval_every", "100"}})});
  EXPECT_EQ(run.history.start->data, "208 samples, 8 of them for validation");
  EXPECT_LT(last_metric(run, "loss"), 0.01);
}

TEST_P(Exported, ArchitecturesMatchPyTorchAndReplayAsEager) {
  const TempFolder folder;
  const std::vector<std::string> names = {
      "resnet18", "mobilenetv4",    "vit_tiny",         "gpt2:dynamic", "bert",
      "llama",    "medley:dynamic", "plain:decomposed", "medley:bf16"};
  std::vector<std::string> arguments = {program_folder() / "reprise", folder.path(), "sgd"};
  arguments.insert(arguments.end(), names.begin(), names.end());
  const Process::Result result = run_reference("exported.py", arguments);
  ASSERT_EQ(result.status, 0) << result.err;
  const std::vector<std::string> lines = split(result.out, "\n");
  ASSERT_EQ(lines.size(), names.size());
  for (const std::string& line : lines) {
    const nlohmann::json differences = nlohmann::json::parse(line);
    EXPECT_LT(differences.at("loss").get<double>(), 1e-4) << line;
    EXPECT_LT(differences.at("weights").get<double>(), 1e-4) << line;
    EXPECT_LT(differences.at("of_change").get<double>(), 1e-2) << line;
  }
  for (const std::string& name : names) {
    const Trained run = expect_equals_eager({{{"model", folder / name / "model.pt2"},
                                              {"data", folder / name / "data.safetensors"},
                                              {"steps", "5"},
                                              {"batch", "8"},
                                              {"warmup_steps", "0"}}});
    EXPECT_EQ(run.count(run::StepMode::replay), 2) << name;
  }
}

TEST(ExportedProgram, RunsOnAnotherDeviceThanItWasExportedOn) {
  REQUIRE_REFERENCE_PYTHON();
  using namespace models::exported;
  const Archive archive(exported_case("placed.pt2"));
  const Program program = translate(archive, at::kMeta, Purpose::training);
  std::vector<at::Tensor> stored;
  stored.reserve(program.stored.size());
  for (const Program::Stored& tensor : program.stored)
    stored.push_back(archive.payloads().at(tensor.name).read().to(at::kMeta));
  EXPECT_TRUE(program.run(stored, {at::empty({8, 4}, at::kMeta)}, at::kFloat).at(0).is_meta());
}

TEST(ExportedProgram, WarnsOfAnExportThatIsLikelyAMistake) {
  REQUIRE_REFERENCE_PYTHON();
  const auto notes = [](const std::string& model) {
    return models::exported::summarize({.model = exported_case(model)}).notes;
  };
  EXPECT_THAT(notes("merged.pt2"), ::testing::ElementsAre(HasSubstr("does not use its input")));
  EXPECT_THAT(notes("medley_eval.pt2"), ::testing::ElementsAre(HasSubstr("exported in eval mode")));
}

TEST(ExportedRanks, ShareFrozenWeightsAfterAResume) {
  REQUIRE_REFERENCE_PYTHON();
  const TempFolder folder;
  const auto succeeds = [](const std::vector<std::string>& arguments) {
    const Process::Result result = run_reprise(arguments);
    EXPECT_EQ(result.status, 0) << result.err;
  };
  const std::string data = exported_case("table.safetensors");
  succeeds({"train", "--model", exported_case("half_frozen.pt2"), "--data", data, "--steps", "1",
            "--out", folder / "first"});
  const auto train = [&](const char* out, const char* steps, const char* spread) {
    succeeds({"train", "--model", exported_case("half_frozen_too.pt2"), "--data", data, "--weights",
              folder / "first", "--device", "cpu", "--schedule", "constant", "--steps", steps,
              spread, "2", "--out", folder / out});
  };
  train("alone", "4", "--accumulate");
  train("shared", "2", "--gpus");
  succeeds({"train", "--resume", folder / "shared", "--steps", "4"});
  const auto moment_in = [&](const char* run) {
    return data::read_safetensors(folder / run / "checkpoints/last.safetensors")
        .tensors.at("optimizer.first.1.weight");
  };
  EXPECT_TRUE(moment_in("shared").allclose(moment_in("alone"), 1e-4, 1e-6));
}

TEST(ExportedManual, TakesAUserFromPythonToTrainedWeights) {
  REQUIRE_REFERENCE_PYTHON();
  const TempFolder folder;
  const Process::Result result =
      run_reference("run_snippets.py", {"6-your-model.md", program_folder(), folder.path()});
  ASSERT_EQ(result.status, 0) << result.err;
  const size_t accuracy = result.out.find("accuracy ");
  ASSERT_NE(accuracy, std::string::npos) << result.out;
  EXPECT_GT(std::stod(result.out.substr(accuracy + 9)), 0.9);
}

}  // namespace
}  // namespace reprise::testing
