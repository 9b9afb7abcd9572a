#include "support/support.h"

namespace reprise::testing {
namespace {

class Installed : public ::testing::Test {
 protected:
  void SetUp() override {
    ASSERT_EQ(Process({"cmake", "--install", program_folder().parent_path(), "--prefix", prefix})
                  .wait()
                  .status,
              0);
  }

  /// With no Python and no PyTorch in sight.
  Process::Result doctor(const std::vector<std::string>& variables) const {
    std::vector<std::string> command = {"env", "-i", "PATH=/usr/bin", "HOME=" + prefix};
    command.insert(command.end(), variables.begin(), variables.end());
    command.insert(command.end(), {"PYTHONHOME=" + prefix, prefix + "/bin/reprise", "doctor"});
    return Process(command).wait();
  }

  TempFolder folder;
  std::string prefix = folder / "a prefix";
};

TEST_F(Installed, FindsLibTorchOrSaysHowToGetIt) {
  using ::testing::HasSubstr;
  const Process::Result without = doctor({});
  EXPECT_EQ(without.status, 1);
  EXPECT_THAT(without.out, HasSubstr("pip install torch==2.11.0"));

  folder.write("old/lib/libtorch_cpu.so", "");
  folder.write("old/include/torch/headeronly/version.h", "#define TORCH_VERSION \"2.9.1\"");
  EXPECT_THAT(doctor({"REPRISE_LIBTORCH=" + (folder / "old").string()}).out,
              HasSubstr("old is version 2.9"));

  create_directories(folder / "venv/lib/python3.99/site-packages");
  create_directory_symlink(LIBTORCH_FOLDER, folder / "venv/lib/python3.99/site-packages/torch");
  EXPECT_THAT(doctor({"VIRTUAL_ENV=" + (folder / "venv").string()}).out, HasSubstr("CPU threads"));
}

TEST_F(Installed, TheExampleBuildsAgainstTheCMakePackage) {
  const std::string build = folder / "build";
  const Process::Result configured =
      Process({"cmake", "-S", prefix + "/share/doc/reprise/example", "-B", build, "-G", "Ninja",
               "-DCMAKE_PREFIX_PATH=" + prefix, std::string("-DLibTorch_ROOT=") + LIBTORCH_FOLDER})
          .wait();
  ASSERT_EQ(configured.status, 0) << configured.err;
  const Process::Result built = Process({"cmake", "--build", build}).wait();
  ASSERT_EQ(built.status, 0) << built.out;
  EXPECT_THAT(Process({build + "/fit_a_line"}).wait().out, ::testing::StartsWith("slope 3.000"));
}

TEST_F(Installed, BashCompletesCommandsFlagsAndChoices) {
  const auto completions = [&](const std::string& line) {
    const char* script = R"(source "$0/share/bash-completion/completions/reprise"
PATH=$0/bin:$PATH; read -ra COMP_WORDS <<<"$1"; COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
_reprise reprise "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"; echo -n "${COMPREPLY[*]}")";
    return Process({"bash", "-c", script, prefix, line}).wait().out;
  };
  EXPECT_EQ(completions("reprise tra"), "train trace");
  EXPECT_EQ(completions("reprise trace d"), "diff");
  EXPECT_EQ(completions("reprise train --cuda"), "--cuda-graph");
  EXPECT_EQ(completions("reprise train --cuda-graph o"), "on off");
}

}  // namespace
}  // namespace reprise::testing
