#include "run/libtorch_search.h"

#include <fcntl.h>

#include <regex>

#include "base/error.h"
#include "base/files.h"
#include "base/subprocess.h"
#include "base/text.h"

namespace reprise::run {
namespace fs = std::filesystem;
namespace {

constexpr std::string_view needed_version = "2.11";
constexpr std::string_view own_environment = ".local/share/reprise/torch";

fs::path torch_in_environment(const fs::path& prefix) {
  std::error_code missing;
  for (const fs::path& python : fs::directory_iterator(prefix / "lib", missing)) {
    if (exists(python / "site-packages/torch", missing)) return python / "site-packages/torch";
  }
  return {};
}

fs::path torch_of_python() {
  const TemporaryFolder folder;
  const FileHandle answer(folder.path() / "answer", O_WRONLY | O_CREAT);
  const FileHandle errors("/dev/null", O_WRONLY);
  // A folder named torch in the working folder is nobody's PyTorch.
  const char* question =
      "import sys; del sys.path[0]; import importlib.util as u;"
      "print(u.find_spec('torch').submodule_search_locations[0])";
  Subprocess({"env", "python3", "-c", question}, {.output = answer.get(), .errors = errors.get()})
      .wait();
  return trimmed(MappedFile(folder.path() / "answer").bytes());
}

/// Why the engine cannot use it, or nothing.
std::string misfit_of(const fs::path& torch) {
  if (!exists(torch / "lib/libtorch_cpu.so")) return "holds no lib/libtorch_cpu.so";
  const fs::path header = torch / "include/torch/headeronly/version.h";
  if (!exists(header)) return "is too old";
  const std::string text(MappedFile(header).bytes());
  std::smatch version;
  std::regex_search(text, version, std::regex(R"re("(\d+\.\d+)\.\d+")re"));
  return version.str(1) == needed_version ? "" : "is version " + version.str(1);
}

}  // namespace

LibTorchSearch find_libtorch() {
  LibTorchSearch search;
  const auto fits = [&](const fs::path& torch) {
    if (torch.empty()) return false;
    const std::string misfit = misfit_of(torch);
    const std::string words = torch.string() + " " + misfit;
    if (misfit.empty()) search.folder = torch;
    if (!misfit.empty() && !std::ranges::contains(search.misfits, words)) {
      search.misfits.push_back(words);
    }
    return misfit.empty();
  };
  if (const char* chosen = std::getenv("REPRISE_LIBTORCH")) return fits(chosen), search;
  for (const auto& [variable, inside] : {std::pair("VIRTUAL_ENV", std::string_view()),
                                         {"CONDA_PREFIX", {}},
                                         {"HOME", own_environment}}) {
    const char* prefix = std::getenv(variable);
    if (prefix && fits(torch_in_environment(fs::path(prefix) / inside))) return search;
  }
  fits(torch_of_python());
  return search;
}

std::string how_to_get_libtorch() {
  return fmt::format(
      "To get it, run: python3 -m venv ~/{0} && ~/{0}/bin/pip install torch=={1}.0 ; or set "
      "REPRISE_LIBTORCH to the torch folder of a PyTorch {1} for CUDA 13",
      own_environment, needed_version);
}

}  // namespace reprise::run
