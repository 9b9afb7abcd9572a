#include "support/fake_engine.h"

#include <thread>

#include "base/error.h"

namespace reprise::testing {
namespace {

class FakeJob final : public run::Job {
 public:
  explicit FakeJob(run::RunConfig config)
      : config_(std::move(config)),
        wanted_(run::parse_tier(config_.cuda_graph)),
        blocked_(config_.data.ends_with("uncapturable")),
        control_{.lr = config_.lr} {}

  const run::RunConfig& config() const override { return config_; }

  run::EndEvent run(run::Channel& channel, const std::filesystem::path& folder) override {
    channel.emit_event(run::StartEvent{
        .steps = config_.steps, .folder = folder, .model = config_.model, .data = config_.data});
    tell_state(channel);
    for (int64_t& step = control_.step; step < config_.steps;) {
      while (const std::optional<run::Command> command = channel.next_command(control_.paused)) {
        if (std::holds_alternative<run::Stop>(*command)) return {step, run::Outcome::stopped};
        apply(*command);
        tell_state(channel);
      }
      if (step == 5 && config_.data.ends_with("fatal")) {
        return {step, run::Outcome::failed, "the GPU stopped working", false, true};
      }
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
      ++step;
      channel.emit_event(run::StepEvent{step, 1 / static_cast<double>(step), 1});
    }
    return {config_.steps};
  }

 private:
  void apply(const run::Command& command) {
    if (std::holds_alternative<run::Pause>(command)) control_.paused = true;
    if (std::holds_alternative<run::Resume>(command)) control_.paused = false;
    if (std::holds_alternative<run::RetryCapture>(command)) blocked_ = false;
    if (const auto* mode = std::get_if<run::SetGraphMode>(&command)) wanted_ = mode->tier;
    if (const auto* rate = std::get_if<run::SetLearningRate>(&command)) control_.lr = rate->lr;
    if (const auto* frozen = std::get_if<run::SetFrozen>(&command))
      control_.freeze = frozen->modules;
  }

  void tell_state(run::Channel& channel) const {
    channel.emit_event(control_);
    run::GraphEvent graph{control_.step, run::GraphState::replaying, wanted_, wanted_};
    if (blocked_)
      graph = {control_.step,
               run::GraphState::fallback,
               wanted_,
               run::Tier::off,
               "host read in <b>head</b>",
               "Mask it.",
               true};
    if (wanted_ == run::Tier::off) graph = {control_.step};
    channel.emit_event(graph);
  }

  run::RunConfig config_;
  run::Tier wanted_;
  bool blocked_;
  run::ControlEvent control_;
};

class FakeEngine final : public run::Engine {
 public:
  std::vector<run::ModelInfo> models() override { return {{"fake", 1}}; }
  std::vector<run::Finding> examine() override { return {}; }
  void follow_first_rank() override {}
  run::ModelSummary describe_model(const run::RunConfig&) override { return {}; }
  run::DatasetSummary describe_data(const std::string&, const run::OnProgress&) override {
    return {};
  }
  run::Detections detect(const run::DetectRequest&, const run::OnProgress&) override { return {}; }
  int64_t export_weights(const std::string&, const std::string&) override { return 0; }

  run::Settings model_defaults(const std::string& model, bool /*from_weights*/) override {
    if (model != "fake") throw InputError("unknown model '{}'", model);
    return {{"steps", "1000000"}, {"architecture.width", "8"}};
  }

  std::unique_ptr<run::Job> prepare(run::Task /*task*/, const run::RunConfig& config,
                                    const run::OnProgress& /*progress*/) override {
    if (config.data.ends_with("missing")) throw InputError("{}: no such file", config.data);
    return std::make_unique<FakeJob>(config);
  }
};

}  // namespace

std::shared_ptr<run::Engine> fake_engine() { return std::make_shared<FakeEngine>(); }

}  // namespace reprise::testing
