#include <fmt/format.h>

#include <thread>

#include "base/error.h"
#include "base/interruption.h"
#include "base/text.h"
#include "commands.h"
#include "progress.h"
#include "run/config_file.h"
#include "run/report.h"
#include "run/session.h"
#include "table.h"

namespace reprise::cli {
namespace {

struct Arguments {
  std::string config;
  std::string resume;
  std::vector<std::string> sizes;
  run::Settings flags;
  bool json = false;
};

std::shared_ptr<Arguments> add_options(CLI::App& command) {
  auto arguments = std::make_shared<Arguments>();
  command.add_option("config", arguments->config, "A YAML config; flags go over it.")
      ->type_name("FILE");
  for (const run::Option& option : run::options()) {
    const std::string key(option.key);
    std::string flag = "--" + key;
    std::ranges::replace(flag, '_', '-');
    const auto store = [arguments, key](const std::string& text) { arguments->flags[key] = text; };
    const std::string help(option.help);
    CLI::Option* added =
        std::holds_alternative<bool run::RunConfig::*>(option.field)
            ? command.add_flag_function(
                  flag, [store](int64_t count) { store(count > 0 ? "true" : "false"); }, help)
            : command.add_option_function<std::string>(flag, store, help)
                  ->type_name(option.choices.empty()
                                  ? "VALUE"
                                  : fmt::to_string(fmt::join(option.choices, "|")));
    added->group(std::string(option.section))
        ->multi_option_policy(CLI::MultiOptionPolicy::TakeLast);
  }
  command
      .add_option("--architecture", arguments->sizes,
                  "A size of the model, such as hidden_size=512.")
      ->type_name("NAME=VALUE")
      ->allow_extra_args(false);
  command.add_flag("--json", arguments->json, "Prints the result as JSON.");
  return arguments;
}

run::Settings settings_of(const Arguments& arguments) {
  run::Settings flags;
  for (const auto& [key, text] : arguments.flags) run::set(flags, key, text);
  for (const std::string& sizes : arguments.sizes) run::set_sizes(flags, sizes);
  return arguments.config.empty() ? flags : run::overlay(run::read_config(arguments.config), flags);
}

/// Throws what the run fails with.
run::History follow(run::Task task, const run::Settings& settings) {
  using namespace std::chrono_literals;
  catch_interruption();
  run::History history;
  if (task == run::Task::resume) {
    // What the run said earlier is not said again.
    const auto earlier = run::open_run(settings.at("out"));
    while (history.catch_up(*earlier).more) {
    }
  }
  const uint64_t earlier_end = history.offset;
  history = {};
  Progress progress(history);
  run::Session session(run::installed_engine(), task, settings);
  for (bool live = true, more = true; live || more;) {
    if (take_interruption()) session.send(run::Stop{});
    live = session.live();
    const run::EventPage page = session.read_events(std::max(history.offset, earlier_end));
    history.offset = page.next_offset;
    for (const run::Event& event : page.events) {
      history.apply(event);
      progress.tell(event);
    }
    more = page.more;
    progress.redraw(session.live() ? session.preparation() : "");
    if (live && !more) std::this_thread::sleep_for(20ms);
  }
  // A resume that is refused has only its last event, and nothing before it.
  if (!history.end) history.apply(session.read_events(0).events.back());
  if (history.end->bad_input) throw InputError("{}", history.end->reason);
  if (history.end->outcome == run::Outcome::failed) throw Error("{}", history.end->reason);
  return history;
}

void train(const Arguments& arguments) {
  run::Settings settings = settings_of(arguments);
  const bool resumes = !arguments.resume.empty();
  if (resumes && settings.contains("out"))
    throw InputError("a resumed run stays in its folder; leave out --out");
  if (resumes) run::set(settings, "out", arguments.resume);
  const run::History history = follow(resumes ? run::Task::resume : run::Task::train, settings);
  if (arguments.json) return fmt::print("{}\n", to_json(*history.end));
  fmt::print("{} at step {}: {}\n", to_string(history.end->outcome), history.end->step,
             printable(history.start->folder));
}

/// Keeps a folder only if the user names one.
run::History try_out(run::Task task, const Arguments& arguments) {
  run::Settings settings = settings_of(arguments);
  if (arguments.flags.contains("out")) return follow(task, settings);
  const TemporaryFolder folder;
  settings["out"] = folder.path();
  return follow(task, settings);
}

void compare(const Arguments& arguments) {
  run::CompareEvent comparison = try_out(run::Task::compare, arguments).comparisons.at(0);
  if (!arguments.flags.contains("out")) comparison.eager.trace = comparison.replay.trace = "";
  if (arguments.json) return fmt::print("{}\n", to_json(comparison));
  fmt::print("{}\n\n", printable(verdict(comparison)));
  print_table(run::cost_table(comparison), "<>>");
  fmt::print("\n");
  print_table(run::difference_table(comparison), "<>>");
}

void check(const Arguments& arguments) {
  const run::CheckEvent result = try_out(run::Task::check, arguments).checks.at(0);
  if (arguments.json) return fmt::print("{}\n", to_json(result));
  fmt::print("{}\n", verdict(result));
  if (!result.blockers.empty()) print_table(run::blocker_table(result), "<<<<><");
}

}  // namespace

void add_run_commands(CLI::App& app) {
  const auto add = [&](const char* name, const char* help, void (*act)(const Arguments&)) {
    CLI::App* command = app.add_subcommand(name, help);
    const std::shared_ptr<Arguments> arguments = add_options(*command);
    if (act == train) {
      command
          ->add_option("--resume", arguments->resume, "Continues a run; --steps is its new total.")
          ->type_name("DIR");
    }
    command->callback([=] { act(*arguments); });
  };
  add("train", "Trains a model. Ctrl-C saves and stops.", train);
  add("compare", "Runs the same steps eagerly and replayed, and shows cost and difference.",
      compare);
  add("check", "Lists what would block capture. Needs no GPU.", check);
}

}  // namespace reprise::cli
