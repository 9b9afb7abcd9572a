#include "trace_json.h"

#include <fmt/format.h>

namespace reprise::cli {
namespace {

template <typename Rows, typename Describe>
Json list_of(const Rows& rows, Describe describe) {
  Json list = Json::array();
  for (const auto& row : rows) list.push_back(describe(row));
  return list;
}

Json kernel_json(const trace::KernelRow& row) {
  return {{"name", row.name}, {"count", row.count}, {"total_ns", row.total}};
}

Json module_json(const trace::ModuleRow& row) {
  return {{"name", row.path},    {"count", row.count},        {"total_ns", row.total},
          {"self_ns", row.self}, {"forward_ns", row.forward}, {"backward_ns", row.backward}};
}

Json step_json(const trace::StepFigures& step) {
  Json row = {{"step", step.number}, {"rank", step.rank}, {"total_ns", step.window.length()}};
  for (const trace::BreakdownPart& part : trace::breakdown_parts) {
    row[std::string(part.key)] = step.breakdown.*part.time;
  }
  row.update({{"gpu_events", step.gpu_events},
              {"launch_calls", step.launch_calls},
              {"graph_launches", step.graph_launches}});
  return row;
}

Json finding_json(const trace::Trace& trace, const trace::Finding& finding) {
  const bool has_example = finding.example != trace::no_slice;
  return {
      {"cause", to_string(finding.cause)},
      {"title", finding.title},
      {"lost_ns", finding.lost},
      {"count", finding.count},
      {"at_ns", has_example ? Json(trace.start(finding.example) - trace.range().begin) : Json()},
      {"source", finding.source},
      {"fix", usual_fix(finding.cause)}};
}

void add_graphs(const trace::Trace& trace, const std::vector<trace::GraphFigures>& graphs,
                Json& answers) {
  Json list = Json::array();
  Json nodes = Json::array();
  for (const trace::GraphFigures& graph : graphs) {
    const size_t number = list.size() + 1;
    list.push_back({{"graph", number},
                    {"rank", graph.rank},
                    {"replays", graph.replay.count()},
                    {"nodes", graph.nodes.size()},
                    {"mean_ns", graph.replay.mean()},
                    {"deviation_ns", graph.replay.deviation()},
                    {"chain_nodes", graph.chain.size()},
                    {"chain_ns", graph.chain_time}});
    for (const trace::GraphNode& node : graph.nodes) {
      nodes.push_back({{"graph", number},
                       {"name", trace.name(node.example)},
                       {"module", trace.module_path(node.example)},
                       {"mean_ns", node.duration.mean()},
                       {"deviation_ns", node.duration.deviation()},
                       {"min_ns", node.duration.shortest()},
                       {"max_ns", node.duration.longest()},
                       {"on_chain", node.on_chain}});
    }
  }
  answers["graphs"] = std::move(list);
  answers["nodes"] = std::move(nodes);
}

Json change_json(const trace::Change& change) {
  return {{"name", change.name},
          {"before_ns", change.before},
          {"after_ns", change.after},
          {"change_ns", change.difference()}};
}

Json counted_change_json(const trace::Change& change) {
  Json row = change_json(change);
  row.update({{"count_before", change.count_before}, {"count_after", change.count_after}});
  return row;
}

std::string csv_field(const Json& value) {
  if (!value.is_string()) return value.is_null() ? "" : value.dump();
  const auto& text = value.get_ref<const std::string&>();
  std::string field = text.find_first_of("=+-@\t\r") == 0 ? "\"'" : "\"";
  for (const char letter : text) field.append(letter == '"' ? 2 : 1, letter);
  return field + '"';
}

}  // namespace

Json answers_json(const trace::Trace& trace, const trace::Answers& answers) {
  const auto& [summary, diagnosis, graphs] = answers;
  const trace::ImportReport& report = trace.report();
  Json all = {
      {"gpu_events", summary.gpu_events},
      {"gpu_span_ns", summary.gpu_span},
      {"gpu_busy_ns", summary.gpu_busy},
      {"skipped_events", report.skipped_events},
      {"repaired_events", report.repaired_events},
      {"dropped_records", report.dropped_records},
      {"truncated", report.truncated},
      {"module_share", summary.module_share()},
      {"labelled_share", summary.labelled_share()},
      {"bound", diagnosis.bound},
      {"verdict", diagnosis.verdict},
      {"step_ns", diagnosis.step_time},
      {"replay_estimate_ns", diagnosis.replay_estimate ? Json(*diagnosis.replay_estimate) : Json()},
      {"findings",
       list_of(diagnosis.findings, [&](const auto& row) { return finding_json(trace, row); })},
      {"steps", list_of(summary.steps, step_json)},
      {"kernels", list_of(summary.kernels, kernel_json)},
      {"operators", list_of(summary.operators, kernel_json)},
      {"modules", list_of(summary.modules, module_json)}};
  add_graphs(trace, graphs, all);
  return all;
}

Json diff_json(const trace::Diff& diff) {
  return {{"steps_before", diff.steps_before},
          {"steps_after", diff.steps_after},
          {"step", list_of(diff.step, change_json)},
          {"modules", list_of(diff.modules, counted_change_json)},
          {"kernels", list_of(diff.kernels, counted_change_json)}};
}

std::string to_csv(const Json& table) {
  std::string csv;
  for (const Json& row : table) {
    std::vector<std::string> keys;
    std::vector<std::string> fields;
    for (const auto& [key, value] : row.items()) {
      keys.push_back(key);
      fields.push_back(csv_field(value));
    }
    if (csv.empty()) csv = fmt::format("{}\r\n", fmt::join(keys, ","));
    csv += fmt::format("{}\r\n", fmt::join(fields, ","));
  }
  return csv;
}

}  // namespace reprise::cli
