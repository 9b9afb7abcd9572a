#include <ATen/Parallel.h>
#include <torch/headeronly/version.h>

#include "base/files.h"
#include "data/detection/dataset.h"
#include "graph/graphed_function.h"
#include "models/exported/recipe.h"
#include "run/launch.h"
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

/// Only rank 0 has a user.
class Unheard final : public run::Channel {
  void emit_event(const run::Event& /*event*/) override {}
  std::optional<run::Command> next_command(bool /*wait*/) override { return std::nullopt; }
};

std::unique_ptr<run::Job> prepare_rank(run::Task task, const run::RunConfig& config,
                                       const std::shared_ptr<Ranks>& ranks,
                                       const run::OnProgress& progress) {
  try {
    return make_job(task, config, models::find_model(config.model),
                    graph::open_device(ranks->own_device(config.device)), progress, ranks);
  } catch (const std::exception& error) {
    ranks->give_up(graph::brief_message(error));
    throw;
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
    return in_users_words([&] {
      const std::shared_ptr<Ranks> ranks = join_ranks(config.gpus, progress);
      if (ranks->size() > 1) ranks->exchange(to_json(run::Order{task, to_settings(named)}));
      return prepare_rank(task, named, ranks, progress);
    });
  }

  void follow_first_rank() override {
    in_users_words([] {
      const run::OnProgress untold = [](std::string_view, double) {};
      const std::shared_ptr<Ranks> ranks = join_ranks(1, untold);
      run::Order order = run::parse_order(ranks->exchange({})[0]);
      if (order.task == run::Task::resume) {
        // Rank 0 reads the checkpoint and hands it on.
        order.task = run::Task::train;
        order.settings.erase("weights");
      }
      const TemporaryFolder scratch;
      const std::unique_ptr<run::Job> job =
          prepare_rank(order.task, run::make_config(order.settings, {}), ranks, untold);
      Unheard channel;
      const run::EndEvent end = job->run(channel, scratch.path());
      if (end.outcome == run::Outcome::failed)
        throw Error("rank {}: {}", ranks->rank(), end.reason);
    });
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
