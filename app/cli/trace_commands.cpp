#include <fmt/core.h>

#include "base/files.h"
#include "base/text.h"
#include "commands.h"
#include "remote/remote_run.h"
#include "trace/reader.h"
#include "trace/writer.h"
#include "trace_text.h"

namespace reprise::cli {
namespace {

trace::Trace read_and_report(const CLI::Option* file) {
  const auto path = file->as<std::string>();
  std::optional<TemporaryFolder> copies;
  const std::optional<remote::Address> address = remote::parse_address(path);
  trace::Trace trace = trace::read_trace(
      address ? remote::fetch_trace({address->host}, address->path, copies.emplace().path())
              : std::filesystem::path(path));
  for (const std::string& note : trace.report().notes) {
    fmt::print(stderr, "{}: {}\n", printable(path), printable(note));
  }
  return trace;
}

const CLI::Option* add_trace_file(CLI::App& command, const std::string& name) {
  return command.add_option(name)->description("A trace, or a folder of ranks.")->required();
}

const CLI::Option* add_range(CLI::App& command, const std::string& name) {
  return command.add_option(name)
      ->description("Milliseconds from the trace's start.")
      ->type_name("FROM:TO")
      ->delimiter(':')
      ->type_size(2)
      ->check(CLI::Range(0.0, 1e12));
}

std::optional<trace::TimeRange> range_in(const trace::Trace& trace, const CLI::Option* option) {
  if (option->empty()) return std::nullopt;
  const auto [from, to] = option->as<std::pair<double, double>>();
  const trace::TimeRange range{trace.range().begin + std::llround(from * 1e6),
                               trace.range().begin + std::llround(to * 1e6)};
  if (range.clipped_to(trace.range()).empty()) {
    throw InputError("{} {}:{} holds nothing of a trace that is {} long", option->get_name(), from,
                     to, format_nanoseconds(trace.range().length()));
  }
  return range;
}

/// The choice between text, JSON and one table as CSV.
class Format {
 public:
  Format(CLI::App& command, const std::vector<std::string>& tables)
      : json_(command.add_flag("--json")->description("Prints JSON, with every row.")),
        csv_(command.add_option("--csv")
                 ->description("Prints one table as CSV, with every row.")
                 ->expected(0, 1)
                 ->default_str("kernels")
                 ->check(CLI::IsMember(tables, CLI::ignore_case))
                 ->excludes("--json")),
        rows_(command.add_option("--rows")
                  ->description("Rows in each table of the text.")
                  ->default_val(15)
                  ->check(CLI::PositiveNumber)) {}

  bool is_text() const { return json_->empty() && csv_->empty(); }
  size_t rows() const { return rows_->as<size_t>(); }

  void print(const Json& answers) const {
    if (csv_->empty()) {
      fmt::print("{}\n", answers.dump(-1, ' ', false, Json::error_handler_t::replace));
    } else {
      fmt::print("{}", to_csv(answers.at(lowercase(csv_->as<std::string>()))));
    }
  }

 private:
  const CLI::Option* json_;
  const CLI::Option* csv_;
  const CLI::Option* rows_;
};

void add_summary(CLI::App& command) {
  const CLI::Option* file = add_trace_file(command, "file");
  const CLI::Option* range = add_range(command, "--range");
  const Format format(command,
                      {"kernels", "operators", "modules", "steps", "findings", "graphs", "nodes"});
  command.callback([=] {
    const trace::Trace trace = read_and_report(file);
    const trace::Answers answers = answers_about(trace, range_in(trace, range));
    if (format.is_text()) return print_answers(trace, answers, format.rows());
    format.print(answers_json(trace, answers));
  });
}

void add_diff(CLI::App& command) {
  const std::array files = {add_trace_file(command, "A"), add_trace_file(command, "B")};
  const std::array ranges = {add_range(command, "--range-a"), add_range(command, "--range-b")};
  const Format format(command, {"kernels", "modules", "step"});
  command.callback([=] {
    const auto side = [&](size_t index) {
      const trace::Trace trace = read_and_report(files[index]);
      return trace::MeanStep(trace, range_in(trace, ranges[index]));
    };
    const trace::MeanStep before = side(0);
    const trace::Diff changes = diff(before, side(1));
    if (format.is_text()) return print_diff(changes, format.rows());
    format.print(diff_json(changes));
  });
}

void add_export(CLI::App& command) {
  const CLI::Option* file = add_trace_file(command, "file");
  const CLI::Option* out =
      command.add_option("out")
          ->description("A new .json or .json.gz file, or a folder for one file a rank.")
          ->required();
  const CLI::Option* range = add_range(command, "--range");
  command.callback([=] {
    const std::filesystem::path path = out->as<std::string>();
    if (is_regular_file(path)) throw InputError("{}: exists already", path.string());
    const trace::Trace trace = read_and_report(file);
    if (!trace::has_trace_name(path)) return write_ranks(trace, path, range_in(trace, range));
    write_trace(trace, path, {range_in(trace, range)});
  });
}

}  // namespace

void add_trace_commands(CLI::App& app) {
  CLI::App* traces =
      app.add_subcommand("trace", "Reads recordings and PyTorch traces.")->require_subcommand(1);
  add_summary(*traces->add_subcommand("summary", "Shows where the time went, and why."));
  add_diff(*traces->add_subcommand("diff", "Shows what changed in a step from A to B."));
  add_export(*traces->add_subcommand("export", "Writes a trace with Reprise's labels in it."));
}

}  // namespace reprise::cli
