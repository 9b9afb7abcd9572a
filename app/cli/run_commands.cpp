#include <fmt/format.h>

#include <thread>

#include "base/error.h"
#include "base/interruption.h"
#include "base/text.h"
#include "commands.h"
#include "progress.h"
#include "remote/remote_run.h"
#include "remote/server.h"
#include "run/config_file.h"
#include "run/launch.h"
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
  remote::Host host;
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

void add_host_options(CLI::App& command, remote::Host& host) {
  const char* group = "On another machine";
  command
      .add_option("--on", host.name, "Trains there, through ssh. Paths are then that machine's.")
      ->type_name("USER@HOST")
      ->group(group);
  command.add_option("--remote-program", host.program, "Where reprise is on that machine.")
      ->group(group);
  command.add_option("--remote-prefix", host.prefix, "Shell words before it, such as srun.")
      ->group(group);
}

run::Settings settings_of(const Arguments& arguments) {
  run::Settings flags;
  for (const auto& [key, text] : arguments.flags) run::set(flags, key, text);
  // A host finds its own paths.
  if (!arguments.host.name.empty()) flags = arguments.flags;
  for (const std::string& sizes : arguments.sizes) run::set_sizes(flags, sizes);
  return arguments.config.empty() ? flags : run::overlay(run::read_config(arguments.config), flags);
}

/// Throws what the run fails with.
run::History follow(run::Task task, const run::Settings& settings, const remote::Host& host = {}) {
  using namespace std::chrono_literals;
  catch_interruption();
  const bool is_here = host.name.empty();
  // What a resumed run said earlier is not said again.
  const uint64_t earlier_end =
      is_here && task == run::Task::resume ? run::read_history(settings.at("out")).offset : 0;
  run::History history;
  Progress progress(history);
  const std::unique_ptr<run::RunLink> link =
      is_here ? std::make_unique<run::Session>(run::installed_engine(), task, settings)
              : remote::start_run(host, task, settings);
  for (bool live = true, more = true; live || more;) {
    if (take_interruption()) link->send(run::Stop{});
    live = link->live();
    const run::EventPage page = link->read_events(std::max(history.offset, earlier_end));
    history.offset = page.next_offset;
    for (const run::Event& event : page.events) {
      history.apply(event);
      progress.tell(event);
    }
    more = page.more;
    progress.redraw(link->live() ? link->preparation() : "");
    if (live && !more) std::this_thread::sleep_for(20ms);
  }
  // A resume that is refused has only its last event, and nothing before it.
  if (is_here && !history.end) history.apply(link->read_events(0).events.back());
  if (!history.end) throw Error("the run on {} was cut off; it can be resumed", host.name);
  if (history.end->bad_input) throw InputError("{}", history.end->reason);
  if (history.end->outcome == run::Outcome::failed) throw Error("{}", history.end->reason);
  return history;
}

void train(const Arguments& arguments) {
  run::Settings settings = settings_of(arguments);
  const bool resumes = !arguments.resume.empty();
  if (resumes && settings.contains("out"))
    throw InputError("a resumed run stays in its folder; leave out --out");
  remote::Host host = arguments.host;
  if (resumes) {
    const std::optional<remote::Address> address = remote::parse_address(arguments.resume);
    if (address) host.name = address->host;
    const std::string folder = address ? address->path : arguments.resume;
    settings["out"] = host.name.empty() ? run::absolute_path(folder) : folder;
  }
  const run::History history =
      follow(resumes ? run::Task::resume : run::Task::train, settings, host);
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
      add_host_options(*command, arguments->host);
    }
    command->callback([=] {
      if (run::this_launch().rank == 0) return act(*arguments);
      // Rank 0 saves and stops the run when the launcher signals them all.
      catch_interruption();
      run::installed_engine()->follow_first_rank();
    });
  };
  add("train", "Trains a model. Ctrl-C saves and stops.", train);
  add("compare", "Runs the same steps eagerly and replayed, and shows cost and difference.",
      compare);
  add("check", "Lists what would block capture. Needs no GPU.", check);
  CLI::App* attach = app.add_subcommand(
      "attach", "Serves a window on another machine, over standard input and output.");
  const CLI::Option* folder = attach->add_option("folder")->description("A run folder.");
  attach->callback([=] { remote::serve(run::installed_engine(), folder->as<std::string>()); });
}

}  // namespace reprise::cli
