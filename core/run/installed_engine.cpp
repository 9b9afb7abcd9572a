#include <dlfcn.h>

#include <cstdlib>
#include <mutex>

#include "base/error.h"
#include "base/files.h"
#include "run/engine.h"

namespace reprise::run {
namespace {

Engine& load_engine() {
  const char* chosen = std::getenv("REPRISE_ENGINE");
  const std::filesystem::path library =
      chosen ? chosen : program_folder().parent_path() / "lib/libreprise_engine.so";
  // Never closed: LibTorch cannot be unloaded.
  void* handle = ::dlopen(library.c_str(), RTLD_LAZY | RTLD_LOCAL);
  void* entry = handle ? ::dlsym(handle, "reprise_engine") : nullptr;
  if (!entry) {
    throw Error("cannot load the training engine: {}. Run packaging/quickstart to set up LibTorch",
                ::dlerror());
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
