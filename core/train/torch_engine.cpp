#include <ATen/Parallel.h>
#include <torch/headeronly/version.h>

#include "graph/graphed_function.h"
#include "train/job.h"

namespace reprise::train {
namespace {

class TorchEngine final : public run::Engine {
 public:
  std::vector<run::ModelInfo> models() override {
    std::vector<run::ModelInfo> infos;
    for (const models::Model& model : models::all_models()) {
      infos.push_back({model.name, model.count_parameters()});
    }
    return infos;
  }

  run::Settings model_defaults(const std::string& model) override {
    return models::find_model(model).defaults;
  }

  std::vector<run::Finding> examine() override {
    std::vector<run::Finding> findings = graph::examine_gpu_software();
    findings.insert(findings.begin(), graph::find_gpu(0).finding);
    findings.push_back(
        {.subject = "LibTorch",
         .found = fmt::format("{}, {} CPU threads", TORCH_VERSION, at::get_num_threads())});
    return findings;
  }

  std::unique_ptr<run::Job> prepare(run::Task task, const run::RunConfig& config) override {
    const models::Model& model = models::find_model(config.model);
    run::RunConfig named = config;
    named.model = model.name;
    try {
      std::unique_ptr<graph::Device> device = graph::open_device(config.device);
      std::unique_ptr<models::Recipe> recipe = model.make_recipe(named, device->where());
      return make_job(task, named, std::move(device), std::move(recipe));
    } catch (const c10::Error& error) {
      throw Error("{}", graph::brief_message(error));
    }
  }
};

}  // namespace
}  // namespace reprise::train

/// The one symbol that the programs look up in this library.
extern "C" reprise::run::Engine* reprise_engine() {
  static reprise::train::TorchEngine engine;
  return &engine;
}
