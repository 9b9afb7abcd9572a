#include <CLI/CLI.hpp>
#include <fmt/core.h>

#include "base/error.h"
#include "base/text.h"
#include "commands.h"

namespace {

int fail(const std::exception& error, int status) {
  fmt::print(stderr, "reprise: {}\n", reprise::printable(error.what()));
  return status;
}

void suggest_flags(const CLI::App& command) {
  std::vector<std::string> flags;
  for (const CLI::Option* option : command.get_options()) flags.push_back(option->get_name());
  for (const std::string& word : command.remaining()) {
    const std::string hint = reprise::suggestion(word.substr(0, word.find('=')), flags);
    if (word.starts_with("--") && !hint.empty()) {
      fmt::print(stderr, "{} is unknown{}\n", reprise::printable(word), hint);
    }
  }
  for (const CLI::App* inner : command.get_subcommands()) suggest_flags(*inner);
}

}  // namespace

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape)
  CLI::App app("Trains models by replaying the step as a CUDA graph, and shows where time goes.");
  app.set_version_flag("--version", REPRISE_VERSION);
  app.require_subcommand(1);
  reprise::cli::add_run_commands(app);
  reprise::cli::add_detection_commands(app);
  reprise::cli::add_export_command(app);
  reprise::cli::add_trace_commands(app);
  reprise::cli::add_machine_commands(app);
  try {
    app.parse(argc, argv);
    return 0;
  } catch (const CLI::RuntimeError& error) {
    return error.get_exit_code();
  } catch (const CLI::ParseError& error) {
    const int status = app.exit(error) == 0 ? 0 : 2;
    suggest_flags(app);
    return status;
  } catch (const reprise::InputError& error) {
    return fail(error, 2);
  } catch (const std::exception& error) {
    return fail(error, 1);
  }
}
