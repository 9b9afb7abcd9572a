#include <dlfcn.h>
#include <fmt/format.h>

#include <cstdlib>
#include <mutex>

#include "base/error.h"
#include "base/files.h"
#include "run/engine.h"
#include "run/libtorch_search.h"

namespace reprise::run {
namespace {

/// Never closed: LibTorch cannot be unloaded.
void* open_library(const std::filesystem::path& file) {
  return ::dlopen(file.c_str(), RTLD_LAZY | RTLD_LOCAL);
}

/// A library that is already loaded serves whatever needs one of its name.
void load_users_libtorch() {
  const LibTorchSearch search = find_libtorch();
  if (!search.folder) {
    throw Error("training needs LibTorch, and {}. {}",
                search.misfits.empty() ? "none was found"
                                       : fmt::to_string(fmt::join(search.misfits, ", and ")),
                how_to_get_libtorch());
  }
  open_library(*search.folder / "lib/libtorch_cpu.so");
  open_library(*search.folder / "lib/libtorch_cuda.so");
}

Engine& load_engine() {
  const char* chosen = std::getenv("REPRISE_ENGINE");
  const std::filesystem::path library =
      chosen ? chosen : program_folder().parent_path() / "lib/libreprise_engine.so";
  if (!exists(library)) {
    throw Error("cannot load the training engine: there is no {}; packaging/quickstart builds it",
                library.string());
  }
  // In the build folder the engine knows where its LibTorch is.
  void* handle = open_library(library);
  if (!handle) {
    load_users_libtorch();
    handle = open_library(library);
  }
  void* entry = handle ? ::dlsym(handle, "reprise_engine") : nullptr;
  if (!entry) {
    throw Error("cannot load the training engine with this LibTorch: {}. {}", ::dlerror(),
                how_to_get_libtorch());
  }
  return *reinterpret_cast<Engine* (*)()>(entry)();
}

class LazyEngine final : public Engine {
 public:
  std::vector<ModelInfo> models() override { return loaded().models(); }
  Settings model_defaults(const std::string& model, bool from_weights) override {
    return loaded().model_defaults(model, from_weights);
  }
  std::vector<Finding> examine() override { return loaded().examine(); }
  std::unique_ptr<Job> prepare(Task task, const RunConfig& config,
                               const OnProgress& progress) override {
    return loaded().prepare(task, config, progress);
  }
  void follow_first_rank() override { loaded().follow_first_rank(); }
  ModelSummary describe_model(const RunConfig& config) override {
    return loaded().describe_model(config);
  }
  DatasetSummary describe_data(const std::string& data, const OnProgress& progress) override {
    return loaded().describe_data(data, progress);
  }
  Detections detect(const DetectRequest& request, const OnProgress& progress) override {
    return loaded().detect(request, progress);
  }
  int64_t export_weights(const std::string& weights, const std::string& file) override {
    return loaded().export_weights(weights, file);
  }

 private:
  static Engine& loaded() {
    static Engine& engine = load_engine();
    return engine;
  }
};

}  // namespace

std::shared_ptr<Engine> installed_engine() { return std::make_shared<LazyEngine>(); }

}  // namespace reprise::run
