#include "data/detection/dataset.h"

#include <ATen/ATen.h>
#include <fmt/format.h>
#include <nlohmann/json.hpp>
#include <png.h>
#include <zip.h>

#include "base/error.h"
#include "data/detection/scoring.h"
#include "data/image.h"
#include "data/shuffle.h"
#include "data/unpickle.h"
#include "support/support.h"

namespace reprise::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

class Datasets : public ::testing::Test {
 protected:
  std::filesystem::path image(const std::string& name) const {
    std::filesystem::path file = folder.write(name, "");
    data::write_jpeg(file, at::zeros({40, 80, 3}, at::kByte));
    return file;
  }

  /// Two training images and one for validation, all with these labels.
  void yolo(
      const std::string& labels,
      const std::string& yaml = "train: images/train\nval: images/val\nnames: [cat, dog]") const {
    for (const std::string name : {"train/a", "train/b", "val/c"}) {
      image("images/" + name + ".jpg");
      folder.write("labels/" + name + ".txt", labels);
    }
    folder.write("data.yaml", yaml);
  }

  data::Dataset open(const std::string& name = "") const {
    return data::open_dataset(folder / name);
  }

  static std::vector<std::string> boxes(const data::Dataset& dataset,
                                        const std::string& split = "train") {
    std::vector<std::string> all;
    for (const run::Box& box : dataset.splits.at(split).front().truth) {
      all.push_back(fmt::format("{} {:.3g} {:.3g} {:.3g} {:.3g}", dataset.classes[box.label],
                                box.left, box.top, box.right, box.bottom));
    }
    return all;
  }

  TempFolder folder;
  const std::string dog = "dog 0.25 0.25 0.75 0.75";
};

TEST_F(Datasets, CountsBccdAsItsSourceDoes) {
  REQUIRE_TEST_DATA();
  const run::DatasetSummary bccd = summarize(data::open_dataset(test_data() / "bccd"));
  EXPECT_THAT(bccd.classes, ElementsAre("RBC", "WBC", "Platelets"));
  EXPECT_EQ(bccd.splits.at("train").images, 205);
  EXPECT_EQ(bccd.splits.at("train").boxes, 2804);
  EXPECT_EQ(bccd.splits.at("test").boxes, 945);
  EXPECT_THAT(bccd.problems, ElementsAre(HasSubstr("Empty boxes, dropped: 2")));
}

TEST_F(Datasets, ReadsDataYamlAsToolsLeaveIt) {
  for (const char* yaml : {"train: ../images/train\nvalid: ../images/val\nnames: {1: dog, 0: cat}",
                           "path: /content/drive/pets\ntrain: images/train\nval: "
                           "images/valid\ntest: images/test\nnames: [cat, dog]",
                           "\xEF\xBB\xBFtrain: C:\\old name\\Images\\Train\r\nval: "
                           "[/old/images/val]\r\ntest:\r\nnc: 2\r\nnames:\r\n- cat\r\n- dog"}) {
    yolo("1 0.5 0.5 0.5 0.5", yaml);
    const data::Dataset dataset = open();
    EXPECT_EQ(dataset.splits.at("train").size(), 2) << yaml;
    EXPECT_THAT(boxes(dataset, "val"), ElementsAre(dog));
  }
  yolo("1 0.5 0.5 0.5 0.5", "train: pictures/learn\nnames: [cat, dog]");
  EXPECT_THAT([&] { open("data.yaml"); },
              throws<InputError>("data.yaml:1: train: 'pictures/learn' was not found; tried " +
                                 (folder / "pictures/learn").string()));
}

TEST_F(Datasets, FindsDataYamlInAnyStyleAndNoOtherYaml) {
  folder.write("settings.yaml", "loop:\n  train: true");
  folder.write("template.yaml", "name: [{{");
  for (const char* yaml : {R"({"train": "images/train", "names": ["cat", "dog"]})",
                           "  train: images/train\n  names: [cat, dog]",
                           "'train' : images/train\n'names' : [cat, dog]"}) {
    yolo("1 0.5 0.5 0.5 0.5", yaml);
    EXPECT_THAT(boxes(open()), ElementsAre(dog)) << yaml;
  }
  yolo("1 0.5 0.5 0.5 0.5", "{train: images/train, names: [cat");
  EXPECT_THAT([&] { open(); }, throws<InputError>("data.yaml:1: "));
}

TEST_F(Datasets, ReadsRowsAsUsersSaveThem) {
  for (const char* row : {"\xEF\xBB\xBF\r\n1\t0.5  0.5 0.5 5e-1 \r\n\r\n", "1.0 0,5 0,5 0,5 0,5\r",
                          "1,0.5,0.5,0.5,0.5", "1 0.25 0.75 0.5 0.25 0.75 0.75"}) {
    yolo(row);
    EXPECT_THAT(boxes(open()), ElementsAre(dog)) << row;
  }
}

TEST_F(Datasets, MendsSmallFaultsAndCountsThem) {
  yolo("0 0.9 0.5 0.4 0.5\n1 0.5 0.5 0 0.2");
  image("images/train/no labels é.JPG");
  const data::Dataset dataset = open();
  EXPECT_THAT(boxes(dataset), ElementsAre("cat 0.7 0.25 1 0.75"));
  EXPECT_THAT(dataset.problems, ElementsAre(HasSubstr("clipped: 3"), HasSubstr("dropped: 3"),
                                            HasSubstr("background: 1")));
}

TEST_F(Datasets, RefusesWrongRowsByFileAndLine) {
  for (const auto& [row, cause] : std::map<std::string, std::string>{
           {"0 40 20 10 10", "the box lies far outside its image; YOLO takes shares"},
           {"0 nan 0.5 0.1 0.1", "'nan' is not a finite number"},
           {"2 0.5 0.5 0.1 0.1", "class 2 is not one of 0 to 1"},
           {"cat 0.5 0.5 0.1 0.1", "'cat' is not a number"},
           {"0 0.5 0.5 0.1", "has 4 numbers"}}) {
    yolo("0 0.5 0.5 0.1 0.1\n\n" + row);
    EXPECT_THAT([&] { open(); }, throws<InputError>("a.txt:3: " + cause));
  }
}

TEST_F(Datasets, SplitsAPlainFolderAndNamesADamagedImage) {
  for (int index = 0; index < 20; ++index) {
    image(fmt::format("Images/{}.jpg", index));
    folder.write(fmt::format("Labels/{}.TXT", index), "1 0.5 0.5 0.5 0.5");
  }
  folder.write("classes.txt", "cat\r\ndog\r\n");
  folder.write("Images/3.jpg", read_file(folder / "Images/3.jpg").substr(0, 640));
  const data::Dataset dataset = open();
  EXPECT_EQ(dataset.splits.at("val").size(), 2);
  EXPECT_THAT(boxes(dataset), ElementsAre(dog));
  EXPECT_THAT(summarize(dataset).problems, ElementsAre(HasSubstr("no validation split"),
                                                       HasSubstr("3.jpg: the image is damaged")));
}

TEST_F(Datasets, ReadsCocoWithGapsInItsIdsFromAFolderAndAZip) {
  const auto coco = [](const char* file, int dog_id) {
    return fmt::format(R"({{"images": [{{"id": 9, "file_name": "{}", "width": 80, "height": 40}}],
      "categories": [{{"id": {}, "name": "dog"}}, {{"id": 3, "name": "unused"}}],
      "annotations": [{{"image_id": 9, "category_id": {}, "bbox": [20, 10, 40, 20]}}]}})",
                       file, dog_id, dog_id);
  };
  const std::vector files = {
      image("set/train2017/a.jpg"), image("set/val2017/a.jpg"),
      folder.write("set/Annotations/instances_train2017.json", coco("a.jpg", 18)),
      folder.write("set/Annotations/instances_val2017.json", coco("A.JPG", 1))};
  zip_t* zip = zip_open((folder / "set.zip").c_str(), ZIP_CREATE, nullptr);
  for (const auto& file : files)
    zip_file_add(zip, file.lexically_relative(folder.path()).c_str(),
                 zip_source_file(zip, file.c_str(), 0, 0), 0);
  ASSERT_EQ(zip_close(zip), 0);
  for (const char* source : {"set", "set.zip"}) {
    const data::Dataset dataset = open(source);
    EXPECT_THAT(dataset.classes, ElementsAre("unused", "dog"));
    EXPECT_THAT(boxes(dataset, "val"), ElementsAre(dog));
    EXPECT_THAT(dataset.splits.at("val").front().file, HasSubstr("val2017/a.jpg"));
    EXPECT_THAT(dataset.splits.at("train").front().file, HasSubstr("train2017/a.jpg"));
  }
  folder.write("set/Annotations/instances_val2017.json", coco("lost.jpg", 1));
  EXPECT_THAT([&] { open("set"); },
              throws<InputError>("instances_val2017.json: images[0]: the image lost.jpg"));
}

TEST_F(Datasets, NamesWhatIsWrongWithAZip) {
  const auto zip_with = [&](const char* entry) {
    zip_t* zip = zip_open((folder / "bad.zip").c_str(), ZIP_CREATE | ZIP_TRUNCATE, nullptr);
    zip_file_add(zip, entry, zip_source_buffer(zip, "content", 7, 0), 0);
    zip_set_file_compression(zip, 0, ZIP_CM_STORE, 0);
    EXPECT_EQ(zip_close(zip), 0);
    return read_file(folder / "bad.zip");
  };
  const auto opening = [&] { open("bad.zip"); };
  zip_with("../a.txt");
  EXPECT_THAT(opening, throws<InputError>("bad.zip: '../a.txt' would lie outside"));
  std::string bytes = zip_with("a.txt");
  bytes[bytes.find("content")] = 'C';
  folder.write("bad.zip", bytes);
  EXPECT_THAT(opening, throws<InputError>("bad.zip: the archive is damaged in a.txt"));
  folder.write("bad.zip", bytes.substr(0, 40));
  EXPECT_THAT(opening, throws<InputError>("bad.zip: not a zip archive, or one that is cut off"));
}

TEST_F(Datasets, ReadsPascalVoc) {
  const auto annotate = [&](const std::string& name, const std::string& left) {
    image("JPEGImages/" + name + ".jpg");
    folder.write("annotations/" + name + ".xml",
                 "<annotation><filename>old.jpg</filename><size><width>0</width></size>\n"
                 "<object><name> dog </name><bndbox><xmin>" +
                     left +
                     "</xmin><ymin>10</ymin><xmax>60.0</xmax><ymax>30</ymax></bndbox></object></"
                     "annotation>");
  };
  for (const char* name : {"a", "b", "c"}) annotate(name, "20");
  folder.write("ImageSets/Main/trainval.txt", "a\nb\nc\n");
  folder.write("ImageSets/Main/val.txt", "b\r\n");
  EXPECT_EQ(open().splits.at("train").size(), 2);
  EXPECT_THAT(boxes(open(), "val"), ElementsAre(dog));
  annotate("c", "left");
  EXPECT_THAT([&] { open(); }, throws<InputError>("c.xml:2: a coordinate is not a finite number"));
}

TEST_F(Datasets, FollowsCvatsListsAndSubfoldersToEachImage) {
  for (const std::string name : {"a/0", "b/0"}) {
    image("JPEGImages/" + name + (name == "a/0" ? ".png" : ".jpg"));
    folder.write("Annotations/" + name + ".xml",
                 "<annotation><object><name>dog</name><bndbox><xmin>20</xmin><ymin>10</ymin>"
                 "<xmax>60</xmax><ymax>30</ymax></bndbox></object></annotation>");
  }
  image("JPEGImages/unlabelled.jpg");
  folder.write("ImageSets/Main/Train.txt", "a/0");
  folder.write("ImageSets/Main/Validation.txt", "b/0");
  const data::Dataset dataset = open();
  EXPECT_THAT(dataset.splits.at("train").at(0).file, HasSubstr("a/0.png"));
  EXPECT_THAT(dataset.splits.at("val").at(0).file, HasSubstr("b/0.jpg"));
  EXPECT_THAT(dataset.problems, ElementsAre(HasSubstr("without an annotation, left out: 1")));
}

TEST_F(Datasets, TakesTheBoxOfAPoseRowAndSplitsWhenValIsMissing) {
  yolo("1 0.5 0.5 0.5 0.5 0.1 0.1 2 0.9 0.9 2",
       "train: images/train\nval: ../lost/pictures\nkpt_shape: [2, 3]\nnames: [cat, dog]");
  const data::Dataset dataset = open();
  EXPECT_THAT(boxes(dataset), ElementsAre(dog));
  EXPECT_THAT(dataset.problems,
              ElementsAre(HasSubstr("was not found; tried"), HasSubstr("no validation split")));
}

TEST_F(Datasets, RefusesClassListsThatDisagree) {
  yolo("1 0.5 0.5 0.5 0.5");
  remove(folder / "data.yaml");
  folder.write("labels/train/classes.txt", "cat");
  folder.write("labels/val/_darknet.labels", "cat\ndog");
  EXPECT_THAT(boxes(open()), ElementsAre(dog));
  folder.write("labels/train/classes.txt", "dog\ncat");
  EXPECT_THAT([&] { open(); }, throws<InputError>("has 'cat' where"));
}

TEST_F(Datasets, TurnsImagesUprightUnderAllOrientations) {
  const at::Tensor stored = at::zeros({16, 32, 3}, at::kByte);
  stored.slice(0, 0, 8).slice(1, 0, 8).fill_(255);
  data::write_jpeg(folder / "plain.jpg", stored);
  // Where the EXIF standard puts the stored top left corner: at the right, at the bottom.
  const std::array<std::pair<bool, bool>, 8> corners = {{{false, false},
                                                         {true, false},
                                                         {true, true},
                                                         {false, true},
                                                         {false, false},
                                                         {true, false},
                                                         {true, true},
                                                         {false, true}}};
  for (char orientation = 1; orientation <= 8; ++orientation) {
    std::string exif(
        "\xFF\xE1\0\x22"
        "Exif\0\0MM\0\x2A\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0?\0\0\0\0\0\0",
        36);
    exif[exif.find('?')] = orientation;
    const at::Tensor upright = data::read_image(
        folder.write("turned.jpg", read_file(folder / "plain.jpg").insert(2, exif)));
    EXPECT_EQ(upright.size(0), orientation <= 4 ? 16 : 32);
    const auto [right, bottom] = corners[orientation - 1];
    EXPECT_GT(upright[bottom ? -2 : 1][right ? -2 : 1][0].item<int>(), 200) << int{orientation};
  }
}

TEST_F(Datasets, ReadsGreyAlphaAndSixteenBitImages) {
  const std::array<uint16_t, 8> pixels = {0x8080, 0x8080, 0x8080, 0x8080,
                                          0x8080, 0x8080, 0x8080, 0x8080};
  for (const uint32_t format : std::array<uint32_t, 4>{PNG_FORMAT_GRAY, PNG_FORMAT_GA,
                                                       PNG_FORMAT_RGBA, PNG_FORMAT_LINEAR_Y}) {
    png_image png{.version = PNG_IMAGE_VERSION, .width = 2, .height = 1, .format = format};
    ASSERT_TRUE(
        png_image_write_to_file(&png, (folder / "a.png").c_str(), 0, pixels.data(), 0, nullptr));
    const at::Tensor read = data::read_image(folder / "a.png");
    EXPECT_EQ(read.sizes(), at::IntArrayRef({1, 2, 3}));
    // The 16-bit file says that it is linear, and half the light is 188 in sRGB.
    EXPECT_NEAR(read.max().item<int>(), format == PNG_FORMAT_LINEAR_Y ? 188 : 128, 2);
  }
}

TEST(AveragePrecision, MatchesPycocotools) {
  REQUIRE_REFERENCE_PYTHON();
  data::Random random(1);
  const auto between = [&](double low, double high) {
    return static_cast<float>(random.between(low, high));
  };
  nlohmann::json truth = {{"categories", {{{"id", 0}}, {{"id", 1}}, {{"id", 2}}, {{"id", 3}}}},
                          {"info", nlohmann::json::object()}};
  nlohmann::json found;
  std::vector<run::Picture> pictures(30);
  int id = 0;
  for (size_t index = 0; index < pictures.size(); ++index) {
    const auto entry = [&](const run::Box& box) {
      return nlohmann::json{
          {"id", ++id},
          {"image_id", index},
          {"category_id", box.label},
          {"score", box.score},
          {"iscrowd", int{box.crowd}},
          {"area", 1},
          {"bbox", {box.left, box.top, box.right - box.left, box.bottom - box.top}}};
    };
    truth["images"].push_back({{"id", index}});
    for (uint64_t count = random.below(8); count > 0; --count) {
      const run::Box box{static_cast<int32_t>(random.below(3)),
                         between(0, 0.4),
                         between(0, 0.4),
                         between(0.6, 1),
                         between(0.6, 1),
                         1,
                         random.below(8) == 0};
      truth["annotations"].push_back(entry(pictures[index].truth.emplace_back(box)));
      for (uint64_t guesses = random.below(index == 7 ? 150 : 4); guesses > 0; --guesses) {
        const int32_t label = random.below(5) == 0 ? 3 : box.label;
        found.push_back(entry(pictures[index].found.emplace_back(
            run::Box{label, box.left + between(-0.1, 0.1), box.top, box.right,
                     box.bottom + between(-0.1, 0.1), between(0, 1)})));
      }
    }
    std::ranges::sort(pictures[index].found, std::greater(), &run::Box::score);
  }
  const TempFolder folder;
  const Process::Result theirs =
      run_reference("yolo9.py", {"precision", folder.write("truth.json", truth.dump()),
                                 folder.write("found.json", found.dump())});
  ASSERT_EQ(theirs.status, 0) << theirs.err;
  const auto ours = data::average_precisions(pictures, {"a", "b", "c", "d"});
  for (const char* metric : {"map50", "map50_95"})
    EXPECT_NEAR(ours.at(metric), nlohmann::json::parse(theirs.out).at(metric), 1e-6);
}

TEST(Pickles, NoteACallWithoutMakingItAndRefuseEveryCut) {
  const std::string bytes = std::string("\x80\x02}X\x01\0\0\0kcbuiltins\nprint\nq\x01)Rs.", 31);
  EXPECT_EQ(data::Pickle(bytes).root().find("k")->text, "builtins.print");
  for (size_t size = 0; size < bytes.size(); ++size)
    EXPECT_THROW(data::Pickle(bytes.substr(0, size)), InputError);
}

}  // namespace
}  // namespace reprise::testing
