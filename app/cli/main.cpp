#include <CLI/CLI.hpp>
#include <fmt/core.h>

#include "base/error.h"
#include "base/text.h"

namespace {

int fail(const std::exception& error, int status) {
  fmt::print(stderr, "reprise: {}\n", reprise::printable(error.what()));
  return status;
}

}  // namespace

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape)
  CLI::App app("Trains models by replaying the step as a CUDA graph, and shows where time goes.");
  app.set_version_flag("--version", REPRISE_VERSION);
  app.require_subcommand(1);
  try {
    app.parse(argc, argv);
    return 0;
  } catch (const CLI::RuntimeError& error) {
    return error.get_exit_code();
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  } catch (const reprise::InputError& error) {
    return fail(error, 2);
  } catch (const std::exception& error) {
    return fail(error, 1);
  }
}
