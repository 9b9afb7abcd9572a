#include <fmt/core.h>

#include "base/error.h"
#include "base/text.h"
#include "commands.h"
#include "run/config_file.h"
#include "run/engine.h"
#include "run/report.h"
#include "run/run_folder.h"

namespace reprise::cli {
namespace {

/// model.pt or model.safetensors for a run, last.pt for its last checkpoint, x.pt for
/// x.safetensors.
std::filesystem::path export_name_for(const std::filesystem::path& weights) {
  const bool is_folder = is_directory(weights);
  const std::filesystem::path run_folder =
      is_folder ? weights : absolute(weights).parent_path().parent_path();
  const bool is_in_run = run::holds_run(run_folder) &&
                         (is_folder || absolute(weights).parent_path().filename() == "checkpoints");
  if (!is_folder && !is_in_run) return std::filesystem::path(weights).replace_extension(".pt");
  const bool is_exported =
      is_in_run && run::is_exported(run::read_config(run_folder / run::config_name)["model"]);
  return (run_folder / (is_folder ? "model" : weights.stem())) +=
         is_exported ? ".safetensors" : ".pt";
}

}  // namespace

void add_export_command(CLI::App& app) {
  CLI::App* exporting = app.add_subcommand(
      "export", "Writes a detector for LibreYOLO, or a .pt2 model's state dict.");
  const CLI::Option* weights = exporting->add_option("weights")
                                   ->description("A run folder or a safetensors file.")
                                   ->required();
  const CLI::Option* out = exporting->add_option("--out")->description(
      "A new file. By default it goes into the run folder, or beside the weights.");
  exporting->callback([=] {
    const std::filesystem::path source = weights->as<std::string>();
    const std::filesystem::path file =
        out->count() > 0 ? std::filesystem::path(out->as<std::string>()) : export_name_for(source);
    // A run folder's own export is made anew each time.
    const bool is_own = out->count() == 0 && run::holds_run(file.parent_path());
    if (exists(file) && !is_own) {
      throw InputError("{}: would be overwritten; remove it, or give another --out", file.string());
    }
    const int64_t size = run::installed_engine()->export_weights(weights->as<std::string>(), file);
    for (const std::string& line : split(run::describe_export(file, size), "\n"))
      fmt::print("{}\n", printable(line));
  });
}

}  // namespace reprise::cli
