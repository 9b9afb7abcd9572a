#pragma once

#include <thread>

#include "run/history.h"
#include "run/run_folder.h"
#include "support/support.h"

namespace reprise::testing {

using Words = std::vector<std::string>;

class CommandLine : public ::testing::Test {
 protected:
  Words tiny(const std::string& command, const Words& more) const {
    Words words = {command, config};
    words.insert(words.end(), more.begin(), more.end());
    return words;
  }

  static std::vector<double> losses_in(const std::filesystem::path& run_folder) {
    std::vector<double> losses;
    for (const run::StepEvent& step : run::read_history(run_folder).steps)
      losses.push_back(step.loss);
    return losses;
  }

  void wait_for_steps(int64_t starts) const {
    const auto has_stepped = [&](const run::History& history) {
      return history.starts >= starts && history.step() > history.start->step;
    };
    while (!run::holds_run(out) || !has_stepped(run::read_history(out)))
      std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }

  TempFolder folder;
  std::string out = folder / "run";
  std::string config = folder.write("tiny.yaml", R"(
model: llama3-debug
data: builtin:stories
device: cpu
deterministic: true
batch: 2
seq_len: 16
ema: 0.9
sample_tokens: 4
eval_batches: 1
architecture: {hidden_size: 32, num_hidden_layers: 1, num_attention_heads: 2, intermediate_size: 64, vocab_size: 128}
)");
};

}  // namespace reprise::testing
