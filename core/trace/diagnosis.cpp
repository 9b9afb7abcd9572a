#include "trace/diagnosis.h"

#include <fmt/core.h>

#include <map>

#include "base/text.h"
#include "trace/steps.h"

namespace reprise::trace {
namespace {

/// Replays on an H200 leave 0.15 µs (Llama3) to 0.5 µs (YOLO9) between two nodes.
constexpr Nanos gap_in_a_graph = 300;
/// A smaller loss does not decide what bounds a step.
constexpr double notable_share = 0.15;

/// The whole steps that lie mostly in `range`.
std::vector<StepFigures> steps_to_judge(const Trace& trace, const Summary& summary,
                                        TimeRange range) {
  std::vector<StepFigures> steps;
  std::ranges::copy_if(summary.steps, std::back_inserter(steps), [&](const StepFigures& step) {
    return is_whole_step(trace, step.step) && (summary.host_only || step.breakdown.busy() > 0) &&
           2 * step.window.clipped_to(range).length() > step.window.length();
  });
  return steps;
}

std::vector<StepFigures> spans_to_judge(const Trace& trace, std::optional<TimeRange> range) {
  std::vector<StepFigures> spans;
  for (const int rank : trace.ranks()) {
    if (trace.gpu_work().empty()) {
      spans.push_back(
          {.rank = rank, .window = trace.range().clipped_to(range.value_or(trace.range()))});
    } else if (const auto span = span_figures(trace, rank, range)) {
      spans.push_back(*span);
    }
  }
  return spans;
}

class Judge {
 public:
  Judge(const Trace& trace, const Summary& summary, std::optional<TimeRange> range)
      : summary_(summary) {
    std::vector<StepFigures> steps = steps_to_judge(trace, summary, range.value_or(trace.range()));
    has_steps_ = !steps.empty();
    unit_ = has_steps_ ? "each step" : range ? "the range" : "the trace";
    if (!has_steps_) steps = spans_to_judge(trace, range);
    if (steps.empty()) return;
    std::ranges::sort(steps, {}, [](const StepFigures& step) { return step.window.length(); });
    step_ = steps[(steps.size() - 1) / 2];
    diagnosis_.step_time = step_.window.length();
    diagnosis_.findings = find_losses(trace, steps);
    // The verdict rests on one step, since a first one is often far slower than the others.
    for (const Finding& finding : find_losses(trace, {&step_, 1})) {
      lost_[finding.cause] += finding.lost;
    }
  }

  Diagnosis run() {
    if (summary_.host_only) {
      judge_host();
    } else {
      judge_gpu();
    }
    return std::move(diagnosis_);
  }

 private:
  double share(Nanos part) const { return Summary::share(part, diagnosis_.step_time); }
  std::string whole_percent(Nanos part) const { return fmt::format("{:.0f} %", 100 * share(part)); }

  static std::string largest(const std::vector<KernelRow>& rows) {
    if (rows.empty()) return {};
    return fmt::format("; the largest item is {:.80}, with {:.0f} % of the work",
                       short_name(rows.front().name), 100 * rows.front().share);
  }

  void judge_host() {
    const Nanos loading = lost_[Cause::data_loader];
    const bool waits = share(loading) >= notable_share;
    diagnosis_.bound = waits ? "input" : "host";
    diagnosis_.verdict =
        waits ? fmt::format("Input-bound: the data loader takes {} of {}. Nothing ran on a GPU.",
                            whole_percent(loading), unit_)
              : fmt::format("Nothing ran on a GPU{}.", largest(summary_.operators));
  }

  void judge_gpu() {
    const Breakdown& parts = step_.breakdown;
    const bool replays = step_.replays();
    if (!replays) lost_[Cause::launches] += std::exchange(lost_[Cause::between_kernels], 0);
    lost_.try_emplace(Cause::launches);
    const auto [cause, lost] =
        *std::ranges::max_element(lost_, {}, [](const auto& entry) { return entry.second; });
    if (share(lost) < notable_share) {
      const bool is_busy = share(parts.idle()) < 2 * notable_share;
      diagnosis_.bound = is_busy ? "GPU" : "mixed";
      diagnosis_.verdict = fmt::format(
          "{}: the GPU is busy for {} of {}{}", is_busy ? "GPU-bound" : "No single cause",
          whole_percent(parts.busy()), unit_, largest(summary_.kernels));
    } else {
      describe(cause, lost);
    }
    if (!replays && has_steps_) add_estimate();
    diagnosis_.verdict += '.';
    const auto slow = std::ranges::find(diagnosis_.findings, Cause::slow_rank, &Finding::cause);
    if (slow != diagnosis_.findings.end() && share(slow->lost) >= notable_share) {
      diagnosis_.verdict +=
          fmt::format(" {} for {} of it.", slow->title, whole_percent(slow->lost));
    }
  }

  void describe(Cause cause, Nanos lost) {
    const auto say = [&](std::string_view bound, std::string_view what, Nanos part) {
      diagnosis_.bound = bound;
      diagnosis_.verdict =
          fmt::format("{}{}-bound: {} {} of {}", static_cast<char>(bound[0] - 'a' + 'A'),
                      bound.substr(1), what, whole_percent(part), unit_);
    };
    switch (cause) {
      case Cause::launches:
      case Cause::between_kernels:
        return say("launch", "the GPU idles", step_.breakdown.idle());
      case Cause::between_replays:
        return say("host", "around its replays, the GPU waits for the host for", lost);
      case Cause::held_back:
        return say("wait", "work that is launched waits for an event or for unrecorded work for",
                   lost);
      case Cause::data_loader:
        return say("input", "the GPU waits for the data loader for", lost);
      case Cause::sync:
        return say("sync", "after the host has waited for it, the GPU idles", lost);
      case Cause::pageable_copy:
        return say("copy", "copies from pageable memory take", lost);
      case Cause::allocation:
        return say("allocation", "the GPU waits for the driver's allocator for", lost);
      case Cause::communication:
      case Cause::slow_rank:
        return say("communication", "collectives run without any computation for", lost);
    }
  }

  void add_estimate() {
    const Nanos estimate = step_.breakdown.busy() + step_.gpu_events * gap_in_a_graph +
                           lost_[Cause::data_loader] + lost_[Cause::held_back];
    if (share(estimate) > 0.9) return;
    diagnosis_.replay_estimate = estimate;
    const bool syncs = share(lost_[Cause::sync] + lost_[Cause::pageable_copy]) > 0.01;
    diagnosis_.verdict +=
        fmt::format("; {}replay could bring {} to about {}", syncs ? "without its syncs, " : "",
                    format_nanoseconds(diagnosis_.step_time), format_nanoseconds(estimate));
  }

  const Summary& summary_;
  StepFigures step_;
  bool has_steps_ = false;
  std::string_view unit_;
  std::map<Cause, Nanos> lost_;
  Diagnosis diagnosis_;
};

}  // namespace

Answers answers_about(const Trace& trace, std::optional<TimeRange> range) {
  Answers answers{summarize(trace, {.range = range})};
  answers.diagnosis = Judge(trace, answers.summary, range).run();
  answers.graphs = graph_figures(trace);
  return answers;
}

}  // namespace reprise::trace
