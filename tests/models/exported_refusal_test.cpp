#include <ATen/ops/zeros.h>

#include "base/error.h"
#include "data/image_classes.h"
#include "data/shuffle.h"
#include "engine_support/harness.h"
#include "models/exported/operators.h"
#include "models/exported/shapes.h"
#include "support/exported_cases.h"

namespace reprise::testing {
namespace {

class ExportedInput : public OnDevice {
 protected:
  void SetUp() override { REQUIRE_REFERENCE_PYTHON(); }

  /// What a run does before its first step.
  auto preparing(const std::string& model, const std::string& data = "table.safetensors",
                 run::Settings more = {}) const {
    more.insert({{"model", exported_case(model)},
                 {"data", data.starts_with("builtin:") ? data : exported_case(data)}});
    return [this, more] { make_trainer(more); };
  }

  auto feeding(const std::map<std::string, at::Tensor>& tensors,
               const std::string& model = "classifier.pt2") const {
    data::write_safetensors(folder / "data.safetensors", {tensors});
    return preparing(model, folder / "data.safetensors");
  }

  TempFolder folder;
};
RUN_ON(ExportedInput, "simulated");

TEST_P(ExportedInput, NamesWhatIsWrongWithAFile) {
  for (const auto& [name, cause] : std::map<std::string, std::string>{
           {"unknown", "the operator torch.ops.aten.wobble.default in blocks.0 cannot run"},
           {"custom", "the operator torch.ops.mine.fast.default in blocks.0 cannot run"},
           {"schema", "it has schema version 9.17"},
           {"half_json", "its JSON is damaged"},
           {"short_weight", "the values of layer.weight are missing"},
           {"pickled", "layer.bias is a pickled object"},
           {"state_dict", "it holds no exported program"},
           {"absent", "No such file"}}) {
    EXPECT_THAT(preparing(name + ".pt2"),
                throws<InputError>(fmt::format("{}.pt2: {}", name, cause)));
  }
  EXPECT_THAT(preparing("wrong_type.pt2"), throws<InputError>("its self has the wrong type"));
}

TEST_P(ExportedInput, RefusesOperatorsThatReachOutside) {
  EXPECT_THAT(preparing("file.pt2"), throws<InputError>("it reads or writes a file"));
  EXPECT_THAT(preparing("save.pt2"),
              throws<InputError>("aten.save.default in blocks.0 cannot run"));
  EXPECT_THAT(preparing("python.pt2"), throws<InputError>("only PyTorch's own aten operators"));
  EXPECT_THAT(preparing("resize.pt2"), throws<InputError>("memory outside its tensors"));
}

TEST_P(ExportedInput, ADamagedArchiveIsRefusedOrUnchanged) {
  const std::string whole = read_file(exported_case("classifier.pt2"));
  const auto first_loss = [&](const std::string& bytes) {
    const auto trainer = make_trainer({{"model", folder.write("damaged.pt2", bytes)},
                                       {"data", exported_case("table.safetensors")}});
    return run_steps(*trainer, 1).at(0);
  };
  const double sound = first_loss(whole);
  data::Random random(1);
  int refused = 0;
  for (int trial = 0; trial < 200; ++trial) {
    std::string bytes = whole;
    bytes[random.below(bytes.size())] ^= static_cast<char>(1 + random.below(255));
    if (trial % 10 == 0) bytes.resize(random.below(bytes.size()));
    try {
      EXPECT_EQ(first_loss(bytes), sound) << trial;
    } catch (const InputError& error) {
      EXPECT_THAT(error.what(), ::testing::HasSubstr("damaged.pt2: "));
      ++refused;
    }
  }
  EXPECT_GT(refused, 50);
}

TEST_P(ExportedInput, NamesTensorsThatDoNotFit) {
  const at::Tensor x = at::zeros({20, 4});
  const at::Tensor labels = at::zeros({20}, at::kLong);
  EXPECT_THAT(feeding({{"a", x}, {"b", labels}}),
              throws<InputError>("has nothing for the input 'x'"));
  EXPECT_THAT(feeding({{"x", x}}), throws<InputError>("has nothing for the loss's target"));
  EXPECT_THAT(feeding({{"x", at::zeros({20, 5})}, {"y", labels}}),
              throws<InputError>("'x' is float32[8, 4], and a batch of the tensor x is [8, 5]"));
  EXPECT_THAT(feeding({{"x", x}, {"y", labels.slice(0, 1)}}),
              throws<InputError>("y has 19 rows, and x has 20"));
  EXPECT_THAT(feeding({{"x", x}, {"y", labels}, {"val.x", x}}),
              throws<InputError>("val.y has 0 rows"));
  EXPECT_THAT(feeding({{"x", x}, {"y", x}}), throws<InputError>("mse cannot compare"));
  EXPECT_THAT(feeding({{"x", x}, {"labels", labels.to(at::kFloat)}}, "medley.pt2"),
              throws<InputError>("holds floats"));
  EXPECT_THAT(feeding({{"x", x}, {"attention_mask", labels}}),
              throws<InputError>("has nothing for the loss's target"));
  EXPECT_THAT(feeding({{"x", x}, {"y", labels}}, "penalized.pt2"),
              throws<InputError>("not clear which output is the loss"));
  labels[3].fill_(-100);
  labels[7].fill_(4);
  EXPECT_THAT(feeding({{"x", x}, {"y", labels}}),
              throws<InputError>("y has 4 in row 7, and the model takes 0 to 2"));
  EXPECT_THAT(feeding({{"x", x}, {"labels", labels}}, "medley.pt2"),
              throws<InputError>("labels has 4 in row 7, and the model takes 0 to 3"));
}

TEST_P(ExportedInput, NamesSettingsThatDoNotFit) {
  const auto with = [&](const std::string& key, const std::string& value) {
    return preparing("classifier.pt2", "table.safetensors", {{key, value}});
  };
  EXPECT_THAT(with("batch", "16"), throws<InputError>("fixed at 8, so it cannot be 16"));
  EXPECT_THAT(with("loss", "model"), throws<InputError>("returns no single number"));
  EXPECT_THAT(with("inputs", "z=x"), throws<InputError>("has no input 'z'"));
  EXPECT_THAT(with("inputs", "target=label"), throws<InputError>("did you mean 'labels'"));
  EXPECT_THAT(with("eval_model", exported_case("eyes.pt2")),
              throws<InputError>("eyes.pt2: has the input"));
  EXPECT_THAT(preparing("classifier.pt2", "colors"),
              throws<InputError>("has nothing for the input 'x'"));
  EXPECT_THAT(preparing("narrow.pt2", "builtin:stories"), throws<InputError>("vocabulary of 50"));
  const Trained detached = train(
      {{{"model", exported_case("detached.pt2")}, {"data", exported_case("table.safetensors")}}});
  EXPECT_THAT(detached.history.end->reason, ::testing::HasSubstr("no gradient leads"));
}

TEST(ImageClasses, FindsSplitsAndNumbersClassesInOrder) {
  const TempFolder folder;
  for (const char* name : {"train/dog/1.jpg", "train/cat/deep/2.PNG", "train/cat/.3.jpg",
                           "train/cat/notes.txt", "valid/dog/4.jpg"}) {
    create_directories((folder / name).parent_path());
    folder.write(name, "no image");
  }
  const data::ImageClasses set(folder.path());
  EXPECT_THAT(set.names, ::testing::ElementsAre("cat", "dog"));
  EXPECT_THAT(set.labels, ::testing::ElementsAre(0, 1, 1));
  EXPECT_EQ(set.validation_count, 1);
  EXPECT_THAT([&] { set.decode(8, 8, {}); }, throws<InputError>("neither JPEG nor PNG"));
  create_directories(folder / "valid/dgo");
  EXPECT_THAT([&] { data::ImageClasses(folder.path()); }, throws<InputError>("no class 'dgo'"));
}

TEST(ExportedSizes, FollowFormulasAndPythonsArithmetic) {
  using namespace models::exported;
  const Size derived = Size::parse(
      "Add(Mul(Integer(32), Symbol('s1', positive=True, integer=True)), Integer(-1))", 63);
  const TensorType type{at::kFloat, {Size::parse("Symbol('s1', integer=True)", 2), derived}};
  EXPECT_EQ(type.describe(), "float32[any, 32n-1]");
  EXPECT_TRUE(Symbols().fit(type, {3, 95}));
  EXPECT_FALSE(Symbols().fit(type, {3, 63}));
  EXPECT_FALSE(Symbols().fit(type, {3, 96}));
  const auto result = [](const char* name, int64_t a, int64_t b) {
    torch::jit::Stack stack = {a, b};
    find_arithmetic(name, c10::TypeKind::IntType)(stack);
    return stack.at(0).toInt();
  };
  EXPECT_EQ(result("_operator.floordiv", -7, 2), -4);
  EXPECT_EQ(result("_operator.mod", -7, 3), 2);
  EXPECT_THROW(result("_operator.floordiv", 1, 0), c10::Error);
}

}  // namespace
}  // namespace reprise::testing
