#include "trace/summary.h"

#include <unordered_map>
#include <utility>

#include "trace/steps.h"

namespace reprise::trace {
namespace {

class Summarizer {
 public:
  Summarizer(const Trace& trace, std::optional<TimeRange> range)
      : trace_(trace), is_whole_(!range), modules_(trace.modules().size()) {
    range_ = {trace.range().begin, trace.range().end + 1};
    if (range) range_ = range_.clipped_to(*range);
  }

  Summary run(const StepVisitor& visit) {
    summary_.host_only = trace_.gpu_work().empty();
    if (summary_.host_only) {
      add_operators();
    } else {
      add_gpu_work();
    }
    finish_rows();
    finish_modules();
    for (size_t index = 0; index < trace_.steps().size(); ++index) {
      if (touches(index)) summary_.steps.push_back(step_figures(trace_, index, visit));
    }
    return std::move(summary_);
  }

 private:
  bool touches(size_t index) const {
    return !step_window(trace_, index).clipped_to(range_).empty();
  }

  TimeRange inside(SliceId slice) const { return trace_.range(slice).clipped_to(range_); }

  void add_gpu_work() {
    std::vector<SliceId> some;
    if (!is_whole_) some = gpu_work_in(trace_, range_, std::nullopt);
    const std::span<const SliceId> work =
        is_whole_ ? trace_.gpu_work() : std::span<const SliceId>(some);
    if (work.empty()) return;
    Coverage busy;
    for (const SliceId slice : work) {
      busy.add(inside(slice));
      if (is_kernel(trace_.kind(slice))) add_work(slice, inside(slice).length());
    }
    summary_.gpu_events = std::ssize(work);
    summary_.gpu_busy = busy.length();
    summary_.gpu_span = busy.end() - inside(work.front()).begin;
    const Launches launches = count_launches(trace_, work);
    summary_.launch_calls = launches.calls;
    summary_.graph_launches = launches.of_graphs;
  }

  void add_operators() {
    std::vector<SliceId> operators;
    std::unordered_map<SliceId, Nanos> in_children;
    for_each_slice(trace_, range_, std::nullopt, false, [&](SliceId slice) {
      if (trace_.kind(slice) != Kind::op) return;
      operators.push_back(slice);
      SliceId outer = trace_.parent(slice);
      while (outer != no_slice && trace_.kind(outer) != Kind::op) outer = trace_.parent(outer);
      if (outer != no_slice) in_children[outer] += inside(slice).length();
    });
    for (const SliceId slice : operators) {
      const auto children = in_children.find(slice);
      const Nanos others = children == in_children.end() ? 0 : children->second;
      add_work(slice, std::max<Nanos>(inside(slice).length() - others, 0));
    }
  }

  void add_work(SliceId slice, Nanos time) {
    KernelRow& row = rows_[trace_.name_id(slice)];
    if (row.count++ == 0 || time < row.shortest) row.shortest = time;
    if (row.count == 1 || time > row.longest) {
      row.longest = time;
      row.example = slice;
    }
    row.total += time;

    const Phase phase = trace_.phase(slice);
    const ModuleId id = trace_.module_id(slice);
    summary_.work += time;
    summary_.by_phase[std::to_underlying(phase)] += time;
    if (id != no_module) summary_.work_with_module += time;
    if (id != no_module || phase != Phase::none) summary_.work_labelled += time;
    ModuleRow& module = modules_[id];
    ++module.count;
    module.self += time;
    if (phase == Phase::forward) module.forward += time;
    if (phase == Phase::backward) module.backward += time;
  }

  void finish_rows() {
    std::vector<KernelRow>& rows = summary_.host_only ? summary_.operators : summary_.kernels;
    for (auto& [name, row] : rows_) {
      row.name_id = name;
      row.name = trace_.strings()[name];
      row.share = Summary::share(row.total, summary_.work);
      rows.push_back(std::move(row));
    }
    std::ranges::sort(rows, [](const KernelRow& a, const KernelRow& b) {
      return std::tie(b.total, a.name) < std::tie(a.total, b.name);
    });
  }

  void finish_modules() {
    for (ModuleId id = modules_.size() - 1; id != no_module; --id) {
      ModuleRow& row = modules_[id];
      if (row.count == 0) continue;
      row.module = id;
      row.path = trace_.modules()[id].path;
      row.total += row.self;
      row.share = Summary::share(row.total, summary_.work);
      ModuleRow& parent = modules_[trace_.modules()[id].parent];
      parent.count += row.count;
      parent.total += row.total;
      parent.forward += row.forward;
      parent.backward += row.backward;
      summary_.modules.push_back(row);
    }
    std::ranges::sort(summary_.modules, [](const ModuleRow& a, const ModuleRow& b) {
      return std::tie(b.total, a.path) < std::tie(a.total, b.path);
    });
  }

  const Trace& trace_;
  bool is_whole_;
  TimeRange range_;
  Summary summary_;
  std::unordered_map<StringId, KernelRow> rows_;
  std::vector<ModuleRow> modules_;
};

}  // namespace

Breakdown& Breakdown::operator+=(const Breakdown& other) {
  for (const BreakdownPart& part : breakdown_parts) this->*part.time += other.*part.time;
  return *this;
}

Summary summarize(const Trace& trace, std::optional<TimeRange> range, const StepVisitor& visit) {
  return Summarizer(trace, range).run(visit);
}

}  // namespace reprise::trace
