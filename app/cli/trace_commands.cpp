#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include "base/text.h"
#include "commands.h"
#include "table.h"
#include "trace/reader.h"
#include "trace/summary.h"

namespace reprise::cli {
namespace {

using Json = nlohmann::ordered_json;

Json rows_json(const std::vector<trace::KernelRow>& rows) {
  Json list = Json::array();
  for (const trace::KernelRow& row : rows) {
    list.push_back({{"name", row.name}, {"count", row.count}, {"total_ns", row.total}});
  }
  return list;
}

Json summary_json(const trace::Trace& trace, const trace::Summary& summary) {
  Json modules = Json::array();
  for (const trace::ModuleRow& row : summary.modules) {
    modules.push_back({{"name", row.path},
                       {"count", row.count},
                       {"total_ns", row.total},
                       {"self_ns", row.self},
                       {"forward_ns", row.forward},
                       {"backward_ns", row.backward}});
  }
  Json steps = Json::array();
  for (const trace::StepFigures& step : summary.steps) {
    const trace::Breakdown& parts = step.breakdown;
    steps.push_back({{"step", step.number},
                     {"rank", step.rank},
                     {"total_ns", step.window.length()},
                     {"compute_ns", parts.compute},
                     {"memory_ns", parts.memory},
                     {"communication_ns", parts.communication},
                     {"idle_launch_ns", parts.idle_launch},
                     {"idle_sync_ns", parts.idle_sync},
                     {"idle_between_ns", parts.idle_between},
                     {"gpu_events", step.gpu_events},
                     {"launch_calls", step.launch_calls},
                     {"graph_launches", step.graph_launches}});
  }
  const trace::ImportReport& report = trace.report();
  return {{"gpu_events", summary.gpu_events},
          {"gpu_span_ns", summary.gpu_span},
          {"gpu_busy_ns", summary.gpu_busy},
          {"skipped_events", report.skipped_events},
          {"repaired_events", report.repaired_events},
          {"dropped_records", report.dropped_records},
          {"truncated", report.truncated},
          {"module_share", summary.module_share()},
          {"labelled_share", summary.labelled_share()},
          {"steps", steps},
          {"kernels", rows_json(summary.kernels)},
          {"operators", rows_json(summary.operators)},
          {"modules", modules}};
}

std::string percent(double share) { return fmt::format("{:.1f} %", 100 * share); }

void print_section(const Rows& rows, std::string_view alignment) {
  if (rows.size() == 1) return;
  fmt::print("\n");
  print_table(rows, alignment);
}

void print_summary(const trace::Trace& trace, const trace::Summary& summary, size_t most_rows) {
  const auto time = format_nanoseconds;
  if (summary.host_only) {
    fmt::print("{} slices over {}, none on a GPU. Times are those of the operators.\n",
               format_count(std::ssize(trace)), time(trace.range().length()));
  } else {
    fmt::print("{} GPU events over {}, busy {} of it. {} of kernel time has a module or phase.\n",
               format_count(summary.gpu_events), time(summary.gpu_span),
               percent(summary.busy_share()), percent(summary.labelled_share()));
  }
  Rows steps = {{"step", "time", "compute", "copies", "communication", "idle", "launches"}};
  for (const auto& step : summary.steps | std::views::take(summary.host_only ? 0 : most_rows)) {
    const trace::Breakdown& parts = step.breakdown;
    const std::string rank = trace.ranks().size() > 1 ? fmt::format("rank {}, ", step.rank) : "";
    steps.push_back({rank + std::to_string(step.number), time(step.window.length()),
                     time(parts.compute), time(parts.memory), time(parts.communication),
                     time(parts.idle()), format_count(step.launch_calls)});
  }
  print_section(steps, ">>>>>>>");
  Rows modules = {{"share", "total", "forward", "backward", "module"}};
  for (const trace::ModuleRow& row : summary.modules | std::views::take(most_rows)) {
    modules.push_back(
        {percent(row.share), time(row.total), time(row.forward), time(row.backward), row.path});
  }
  print_section(modules, ">>>><");
  Rows kernels = {{"share", "total", "count", "mean", summary.host_only ? "operator" : "kernel"}};
  for (const auto& row :
       (summary.host_only ? summary.operators : summary.kernels) | std::views::take(most_rows)) {
    kernels.push_back({percent(row.share), time(row.total), format_count(row.count),
                       time(row.mean()), trace::short_name(row.name)});
  }
  print_section(kernels, ">>>><");
}

}  // namespace

void add_trace_commands(CLI::App& app) {
  CLI::App* traces =
      app.add_subcommand("trace", "Reads recordings and PyTorch traces.")->require_subcommand(1);
  CLI::App* command = traces->add_subcommand("summary", "Shows where the time went.");
  const CLI::Option* file =
      command->add_option("file")->description("A trace, or a folder of ranks.")->required();
  const CLI::Option* json =
      command->add_flag("--json")->description("Prints JSON, with every row.");
  const CLI::Option* rows = command->add_option("--rows")
                                ->description("Rows in each table.")
                                ->default_val(15)
                                ->check(CLI::PositiveNumber);
  command->callback([=] {
    const trace::Trace trace = trace::read_trace(file->as<std::string>());
    for (const std::string& note : trace.report().notes)
      fmt::print(stderr, "{}\n", printable(note));
    const trace::Summary summary = summarize(trace);
    if (!json->as<bool>()) return print_summary(trace, summary, rows->as<size_t>());
    fmt::print("{}\n",
               summary_json(trace, summary).dump(-1, ' ', false, Json::error_handler_t::replace));
  });
}

}  // namespace reprise::cli
