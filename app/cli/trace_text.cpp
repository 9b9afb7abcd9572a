#include "trace_text.h"

#include <fmt/core.h>

#include <set>

#include "base/text.h"
#include "table.h"

namespace reprise::cli {
namespace {

void print_section(const Rows& rows, std::string_view alignment) {
  if (rows.size() == 1) return;
  fmt::print("\n");
  print_table(rows, alignment);
}

void print_findings(const std::vector<trace::Finding>& findings, size_t most_rows) {
  Rows rows = {{"lost per step", "finding"}};
  std::set<trace::Cause> explained;
  for (const trace::Finding& finding : findings | std::views::take(most_rows)) {
    rows.push_back({format_nanoseconds(finding.lost), headline(finding)});
    if (explained.insert(finding.cause).second) {
      rows.push_back({"", fmt::format("  {}", usual_fix(finding.cause))});
    }
  }
  print_section(rows, "><");
}

void print_steps(const trace::Trace& trace, std::span<const trace::StepFigures> steps,
                 size_t most_rows) {
  Rows rows = {{"step", "time"}};
  for (const trace::BreakdownPart& part : trace::breakdown_parts) rows[0].emplace_back(part.name);
  rows[0].emplace_back("launches");
  for (const trace::StepFigures& step : steps | std::views::take(most_rows)) {
    const std::string rank = trace.ranks().size() > 1 ? fmt::format("rank {}, ", step.rank) : "";
    rows.push_back({rank + std::to_string(step.number), format_nanoseconds(step.window.length())});
    for (const trace::BreakdownPart& part : trace::breakdown_parts) {
      rows.back().push_back(format_nanoseconds(step.breakdown.*part.time));
    }
    rows.back().push_back(format_count(step.launch_calls));
  }
  print_section(rows, std::string(rows[0].size(), '>'));
}

void print_graph(const trace::Trace& trace, const trace::GraphFigures& graph, size_t most_rows) {
  fmt::print("\n{}\n", describe(graph));
  std::vector<size_t> chain = graph.chain;
  std::ranges::stable_sort(chain, std::greater(),
                           [&](size_t node) { return graph.nodes[node].duration.mean(); });
  Rows rows = {{"mean", "spread", "longest nodes of the chain", "module"}};
  for (const size_t index : chain | std::views::take(most_rows)) {
    const trace::GraphNode& node = graph.nodes[index];
    rows.push_back({format_nanoseconds(node.duration.mean()),
                    "± " + format_nanoseconds(node.duration.deviation()),
                    fmt::format("{:.60}", trace::short_name(trace.name(node.example))),
                    trace.module_path(node.example)});
  }
  print_table(rows, ">><<");
}

void print_changes(std::span<const trace::Change> changes, const std::string& heading,
                   size_t most_rows) {
  Rows rows = {{"change", "before", "after", heading}};
  for (const trace::Change& change : changes | std::views::take(most_rows)) {
    rows.push_back({format_change(change.difference()), format_nanoseconds(change.before),
                    format_nanoseconds(change.after), trace::short_name(change.name)});
  }
  print_section(rows, ">>><");
}

}  // namespace

void print_answers(const trace::Trace& trace, const trace::Answers& answers, size_t most_rows) {
  const trace::Summary& summary = answers.summary;
  const auto time = format_nanoseconds;
  fmt::print("{}\n", printable(answers.diagnosis.verdict));
  if (summary.host_only) {
    fmt::print("{} slices over {}. Times are those of the operators.\n",
               format_count(std::ssize(trace)), time(trace.range().length()));
  } else {
    fmt::print("{} GPU events over {}, busy {} of it. {} of kernel time has a module or phase.\n",
               format_count(summary.gpu_events), time(summary.gpu_span),
               format_share(summary.busy_share()), format_share(summary.labelled_share()));
  }
  print_findings(answers.diagnosis.findings, most_rows);
  if (!summary.host_only) print_steps(trace, summary.steps, most_rows);
  Rows modules = {{"share", "total", "forward", "backward", "module"}};
  for (const trace::ModuleRow& row : summary.modules | std::views::take(most_rows)) {
    modules.push_back({format_share(row.share), time(row.total), time(row.forward),
                       time(row.backward), row.path});
  }
  print_section(modules, ">>>><");
  Rows kernels = {{"share", "total", "count", "mean", summary.host_only ? "operator" : "kernel"}};
  for (const trace::KernelRow& row : summary.work_rows() | std::views::take(most_rows)) {
    kernels.push_back({format_share(row.share), time(row.total), format_count(row.count),
                       time(row.mean()), trace::short_name(row.name)});
  }
  print_section(kernels, ">>>><");
  for (const trace::GraphFigures& graph : answers.graphs | std::views::take(3)) {
    print_graph(trace, graph, most_rows);
  }
}

void print_diff(const trace::Diff& diff, size_t most_rows) {
  fmt::print("Times are for one step: the mean of {:.4g} before and of {:.4g} after.\n",
             diff.steps_before, diff.steps_after);
  print_changes(diff.step, "", diff.step.size());
  print_changes(diff.modules, "module", most_rows);
  print_changes(diff.kernels, "kernel or operator", most_rows);
}

}  // namespace reprise::cli
