#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include <utility>

#include "base/error.h"
#include "base/text.h"
#include "commands.h"
#include "run/engine.h"
#include "table.h"

namespace reprise::cli {
namespace {

void list_models(bool as_json) {
  nlohmann::json list = nlohmann::json::array();
  Rows rows = {{"model", "parameters"}};
  for (const run::ModelInfo& model : run::installed_engine()->models()) {
    list.push_back({{"name", model.name}, {"parameters", model.parameters}});
    rows.push_back({model.name, format_count(model.parameters)});
  }
  if (as_json) return fmt::print("{}\n", list.dump());
  print_table(rows, "<>");
}

void doctor(bool as_json) {
  using Level = run::Finding::Level;
  std::vector<run::Finding> findings;
  try {
    findings = run::installed_engine()->examine();
  } catch (const Error& error) {
    findings = {
        {"LibTorch", Level::problem, error.what(), "Traces and past runs open without it."}};
  }
  nlohmann::json list = nlohmann::json::array();
  Rows rows;
  for (const auto& [subject, level, found, advice] : findings) {
    const char* word = std::array{"ok", "note", "problem"}[std::to_underlying(level)];
    list.push_back({{"subject", subject}, {"level", word}, {"found", found}, {"advice", advice}});
    rows.push_back({subject, word, found});
    if (!advice.empty()) rows.push_back({"", "", advice});
  }
  if (as_json) {
    fmt::print("{}\n", list.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace));
  } else {
    print_table(rows, "<<<");
  }
  if (std::ranges::contains(findings, Level::problem, &run::Finding::level))
    throw CLI::RuntimeError(1);
}

}  // namespace

void add_machine_commands(CLI::App& app) {
  const auto add = [&](const char* name, const char* help, void (*act)(bool)) {
    CLI::App* command = app.add_subcommand(name, help);
    const CLI::Option* json = command->add_flag("--json")->description("Prints JSON.");
    command->callback([=] { act(json->as<bool>()); });
  };
  add("models", "Lists the models that can be trained.", list_models);
  add("doctor", "Shows the GPU, driver, LibTorch and CUPTI found, and what to do if not.", doctor);
}

}  // namespace reprise::cli
