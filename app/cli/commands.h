#pragma once

#include <CLI/CLI.hpp>

/// Each adds subcommands whose callbacks do the work, and throw if it fails.
namespace reprise::cli {

void add_run_commands(CLI::App& app);
void add_detection_commands(CLI::App& app);
void add_export_command(CLI::App& app);
void add_machine_commands(CLI::App& app);
void add_trace_commands(CLI::App& app);

}  // namespace reprise::cli
