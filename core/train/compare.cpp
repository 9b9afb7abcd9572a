#include "train/compare.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/empty.h>

#include <set>

#include "graph/blockers.h"
#include "trace/steps.h"
#include "train/recordings.h"

namespace reprise::train {
namespace {

/// Calls `work` with the means to go back to the present, and goes back afterwards.
template <typename Work>
auto as_a_trial(Trainer& trainer, Work work) {
  const Trainer::Snapshot snapshot = trainer.snapshot();
  const Tiers tiers = trainer.tiers();
  const auto go_back = [&] {
    trainer.pipeline().drain();
    trainer.restore(snapshot);
    trainer.tiers() = tiers;
  };
  try {
    auto result = work(go_back);
    go_back();
    return result;
  } catch (const std::exception&) {
    if (!trainer.device().is_lost()) go_back();
    throw;
  }
}

struct Leg {
  run::CompareLeg figures;
  std::vector<double> losses;
  FlatState state;
};

class Comparison {
 public:
  Comparison(Trainer& trainer, std::filesystem::path folder)
      : trainer_(trainer), folder_(std::move(folder)), step_(trainer.progress().step) {}

  /// `name` is that of its trace; without one, none is kept.
  Leg run_leg(run::Tier tier, const std::string& name) {
    trainer_.graphs().drop_graphs();
    trainer_.tiers().want(tier);
    Leg leg;
    // Enough to capture, also after falling one tier.
    const std::vector<double> warm = run_steps(2 * (trainer_.config().graph_warmup + 1), leg);
    if (timed_steps_ == 0) {
      const int64_t in_a_second = std::clamp<int64_t>(std::lround(1000 / warm.back()), 3, 50);
      timed_steps_ = std::stoll(trainer_.ranks().exchange(std::to_string(in_a_second))[0]);
    }
    if (tier != run::Tier::off) trainer_.device().release_cached_memory();
    std::vector<double> times = run_steps(timed_steps_, leg);
    std::ranges::sort(times);
    leg.figures.step_ms = times[times.size() / 2];
    leg.figures.memory_bytes = trainer_.device().reserved_bytes();
    record(leg, name);
    leg.state = trainer_.snapshot().state;
    return leg;
  }

 private:
  std::vector<double> run_steps(int64_t count, Leg& leg, profile::Recorder* recorder = nullptr) {
    for (int64_t done = 0; done < count; ++done) {
      if (recorder) recorder->begin_step(trainer_.progress().step + 1);
      trainer_.step();
      if (recorder) recorder->end_step();
    }
    std::vector<double> times;
    for (const StepResult& result : trainer_.pipeline().drain()) {
      require_finite(result);
      leg.losses.push_back(result.event.loss);
      times.push_back(result.event.ms);
    }
    return times;
  }

  void record(Leg& leg, const std::string& name) {
    constexpr int64_t recorded_steps = 3;
    profile::Recorder recorder(trainer_.device().activity());
    run_steps(recorded_steps, leg, &recorder);
    if (name.empty()) return;
    const trace::Trace trace = profile::to_trace(recorder.finish(), trainer_.device().name());
    const trace::StepFigures typical = trace::step_figures(trace, *trace::typical_step(trace));
    // Recording slows the host but not the kernels, so their time is set against an unrecorded
    // step.
    leg.figures.gpu_busy =
        std::min(static_cast<double>(typical.breakdown.busy()) / 1e6 / leg.figures.step_ms, 1.0);
    leg.figures.launches = static_cast<double>(typical.launch_calls);
    leg.figures.trace = unused_trace_name(folder_, fmt::format("compare-{}-{}", step_, name));
    save_trace(trace, folder_ / leg.figures.trace);
  }

  Trainer& trainer_;
  std::filesystem::path folder_;
  int64_t step_;
  int64_t timed_steps_ = 0;
};

double largest_difference(const at::Tensor& a, const at::Tensor& b) {
  return a.numel() == 0 ? 0 : (a - b).abs().max().item<double>();
}

run::Difference difference(const Store& store, const Leg& a, const Leg& b) {
  run::Difference result;
  for (size_t step = 0; step < a.losses.size(); ++step) {
    const double gap = std::abs(a.losses[step] - b.losses[step]);
    if (std::isnan(gap) || gap > result.loss) result.loss = gap;
  }
  const at::Tensor& first = a.state.at("values");
  const at::Tensor& second = b.state.at("values");
  result.parameters = largest_difference(store.trained_part(first), store.trained_part(second));
  result.buffers = std::max(largest_difference(store.buffer_part(first), store.buffer_part(second)),
                            largest_difference(a.state.at("counters"), b.state.at("counters")));
  return result;
}

void add_blocker(std::vector<run::Blocker>& blockers, const run::Blocker& found) {
  const auto identity = [](const run::Blocker& b) {
    return std::tie(b.kind, b.module, b.phase, b.operation);
  };
  const auto known = std::ranges::find(blockers, identity(found), identity);
  if (known == blockers.end()) {
    blockers.push_back(found);
  } else {
    ++known->count;
  }
}

/// Batches cost little to make, so many more are looked at than are run.
void add_changing_shapes(Trainer& trainer, std::vector<run::Blocker>& blockers) {
  constexpr int64_t batches = 64;
  const models::Staging on_host = [](at::IntArrayRef shape, at::ScalarType type) {
    return at::empty(shape, type);
  };
  std::map<std::string, std::string> shapes;
  for (int64_t ahead = 0; ahead < batches; ++ahead) {
    const graph::Tree batch =
        trainer.recipe().batch(trainer.progress().position + ahead, on_host).tensors;
    shapes.emplace(batch.signature(), batch.describe());
  }
  if (std::ssize(shapes) <=
      std::min(trainer.recipe().planned_shapes(), trainer.config().graph_shapes))
    return;
  blockers.push_back(
      {.kind = "changing shape",
       .module = "data",
       .phase = "prepare",
       .operation = fmt::format("{} or {}", shapes.begin()->second, shapes.rbegin()->second),
       .count = std::ssize(shapes),
       .advice = fmt::format(
           "Each shape takes a graph, up to graph_shapes ({}); pad batches to fewer shapes.",
           trainer.config().graph_shapes)});
}

}  // namespace

run::CompareEvent compare(Trainer& trainer, const std::filesystem::path& folder) {
  run::CompareEvent event{.step = trainer.progress().step};
  const run::Tier switched = trainer.tiers().event(0).wanted;
  const run::Tier wanted = switched == run::Tier::off ? run::Tier::step : switched;
  Comparison comparison(trainer, folder);
  event = as_a_trial(trainer, [&](const auto& go_back) {
    const Leg eager = comparison.run_leg(run::Tier::off, "eager");
    go_back();
    event.steps = std::ssize(eager.losses);
    event.eager = eager.figures;
    event.eager_to_eager =
        difference(trainer.store(), eager, comparison.run_leg(run::Tier::off, ""));
    go_back();

    trainer.tiers().want(wanted);
    Leg replay;
    if (trainer.tiers().running() != run::Tier::off) replay = comparison.run_leg(wanted, "replay");
    event.tier = trainer.tiers().running();
    event.reason = trainer.tiers().event(0).reason;
    if (event.tier != run::Tier::off && !trainer.graphs().has_graphs()) {
      event.tier = run::Tier::off;
      event.reason = "no shape repeated often enough to be captured";
    }
    if (event.tier == run::Tier::off) return event;
    event.replay = replay.figures;
    event.replay_to_eager = difference(trainer.store(), eager, replay);
    for (const run::Shape& shape : trainer.graphs().shapes()) event.capture_ms += shape.capture_ms;
    const double gain = event.eager.step_ms - event.replay.step_ms;
    if (gain > 0) event.repaid_after = std::lround(std::ceil(event.capture_ms / gain));
    return event;
  });
  // A fallback in the comparison is not a fallback of the run.
  if (event.tier < wanted && trainer.device().backend()) {
    trainer.graphs().forget_failures();
    trainer.graphs().drop_graphs();
  }
  return event;
}

run::CheckEvent check(Trainer& trainer) {
  run::CheckEvent event{.step = trainer.progress().step, .steps = 3};
  add_changing_shapes(trainer, event.blockers);
  return as_a_trial(trainer, [&](const auto& /*go_back*/) {
    trainer.tiers().want(run::Tier::off);
    const graph::OperatorHook hook([&](const graph::OperatorCall& call) {
      const auto blocker = graph::blocker_of(call, trainer.device().where());
      // Making a batch, and the copies into a step and out of it, lie outside every graph.
      if (blocker && !blocker->phase.empty() &&
          !(call.op.operator_name().name == "aten::copy_" && call.arguments().back().toBool())) {
        add_blocker(event.blockers, *blocker);
        event.tier =
            std::min(event.tier, blocker->phase == "loss" ? run::Tier::network : run::Tier::off);
      }
      call.proceed();
    });
    for (int64_t done = 0; done < event.steps; ++done) trainer.step();
    return event;
  });
}

}  // namespace reprise::train
