#include "support/exported_cases.h"

#include "base/error.h"
#include "support/support.h"

namespace reprise::testing {

std::string exported_case(const std::string& name) {
  const std::filesystem::path tests = program_folder().parent_path() / "tests";
  const size_t version = std::hash<std::string>()(read_file(tests / "reference/exported_cases.py"));
  const std::filesystem::path folder = tests / fmt::format("exported-{:x}", version);
  if (!exists(folder)) {
    const TemporaryFolder draft(tests);
    const Process::Result result = run_reference("exported_cases.py", {draft.path() / "cases"});
    if (result.status != 0) throw Error("exported_cases.py failed: {}", result.err);
    std::error_code another_test_was_faster;
    rename(draft.path() / "cases", folder, another_test_was_faster);
  }
  return folder / name;
}

}  // namespace reprise::testing
