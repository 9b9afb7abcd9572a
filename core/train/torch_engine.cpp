#include <ATen/Parallel.h>
#include <torch/headeronly/version.h>

#include "data/detection/dataset.h"
#include "graph/graphed_function.h"
#include "models/exported/recipe.h"
#include "train/inference.h"
#include "train/job.h"

namespace reprise::train {
namespace {

template <typename Work>
auto in_users_words(Work work) {
  try {
    return work();
  } catch (const c10::Error& error) {
    throw Error("{}", graph::brief_message(error));
  }
}

class TorchEngine final : public run::Engine {
 public:
  std::vector<run::ModelInfo> models() override {
    std::vector<run::ModelInfo> infos;
    for (const models::Model& model : models::all_models()) {
      infos.push_back({model.name, model.count_parameters(), model.make_detector != nullptr});
    }
    return infos;
  }

  run::Settings model_defaults(const std::string& model, bool from_weights) override {
    const models::Model& found = models::find_model(model);
    return from_weights ? run::overlay(found.defaults, found.tuning) : found.defaults;
  }

  std::vector<run::Finding> examine() override {
    std::vector<run::Finding> findings = graph::examine_gpu_software();
    findings.insert(findings.begin(), graph::find_gpu(0).finding);
    findings.push_back(
        {.subject = "LibTorch",
         .found = fmt::format("{}, {} CPU threads", TORCH_VERSION, at::get_num_threads())});
    return findings;
  }

  std::unique_ptr<run::Job> prepare(run::Task task, const run::RunConfig& config,
                                    const run::OnProgress& progress) override {
    const models::Model& model = models::find_model(config.model);
    run::RunConfig named = config;
    named.model = model.name;
    return in_users_words(
        [&] { return make_job(task, named, model, graph::open_device(config.device), progress); });
  }

  run::ModelSummary describe_model(const run::RunConfig& config) override {
    return in_users_words([&] { return models::exported::summarize(config); });
  }

  run::DatasetSummary describe_data(const std::string& data,
                                    const run::OnProgress& progress) override {
    return in_users_words([&] { return summarize(data::open_dataset(data, progress), progress); });
  }

  run::Detections detect(const run::DetectRequest& request,
                         const run::OnProgress& progress) override {
    return in_users_words([&] { return train::detect(request, progress); });
  }

  int64_t export_weights(const std::string& weights, const std::string& file) override {
    return in_users_words([&] { return train::export_weights(weights, file); });
  }
};

}  // namespace
}  // namespace reprise::train

/// The one symbol that the programs look up in this library.
extern "C" reprise::run::Engine* reprise_engine() {
  static reprise::train::TorchEngine engine;
  return &engine;
}
