#include "run/report.h"

#include <fmt/format.h>

#include "base/text.h"

namespace reprise::run {
namespace {

/// Two eager runs are one draw of the noise, so a difference of the same order counts as noise.
constexpr double noise_margin = 10;

bool within(const Difference& difference, const Difference& noise, double margin) {
  return difference.loss <= margin * noise.loss &&
         difference.parameters <= margin * noise.parameters &&
         difference.buffers <= margin * noise.buffers;
}

}  // namespace

std::string verdict(const CompareEvent& comparison) {
  if (comparison.tier == Tier::off) {
    const bool repeats = within(comparison.eager_to_eager, {}, 0);
    return fmt::format("Nothing was replayed: {}. Two eager runs {}.", comparison.reason,
                       repeats ? "give identical results" : "differ by the noise shown");
  }
  const double gain = comparison.eager.step_ms / comparison.replay.step_ms;
  const Difference& difference = comparison.replay_to_eager;
  const char* results = "its results DIFFER from eager by far more than two eager runs do";
  if (within(difference, comparison.eager_to_eager, noise_margin)) {
    results = "differs from eager about as much as two eager runs do";
  }
  if (within(difference, {}, 0)) results = "gives identical results";
  if (gain < 1.05) return fmt::format("Replay is no faster here ({:.2f}×) and {}.", gain, results);
  return fmt::format("Replay is {:.1f}× faster and {}.", gain, results);
}

std::string verdict(const CheckEvent& check) {
  if (check.blockers.empty()) {
    return fmt::format("Nothing in {} steps would block capture of the whole step.", check.steps);
  }
  switch (check.tier) {
    case Tier::step:
      return "The whole step can be captured, with one graph for each shape.";
    case Tier::network:
      return "Only forward and backward can be captured; the rest would run eagerly.";
    case Tier::off:
      break;
  }
  return "Nothing can be captured; every step would run eagerly.";
}

std::string describe_progress(std::string_view what, double share) {
  return fmt::format("{}, {:.0f} %", what, 100 * share);
}

std::vector<std::string> describe(const DatasetSummary& dataset) {
  std::vector<std::string> lines = {fmt::format("{}, {} classes: {}", dataset.format,
                                                dataset.classes.size(),
                                                fmt::join(dataset.classes, ", "))};
  for (const char* name : {"train", "val", "test"}) {
    if (!dataset.splits.contains(name)) continue;
    const DatasetSummary::Split& counts = dataset.splits.at(name);
    lines.push_back(fmt::format("{}: {} images, {} boxes", name, format_count(counts.images),
                                format_count(counts.boxes)));
  }
  return lines;
}

std::string describe(const std::map<std::string, double>& metrics) {
  std::vector<std::string> parts;
  for (const auto& [name, value] : metrics) {
    if (!name.contains('/')) parts.push_back(fmt::format("{} {:.4g}", name, value));
  }
  return fmt::to_string(fmt::join(parts, " · "));
}

std::string describe_export(const std::string& file, int64_t image_size) {
  if (image_size == 0) {
    return fmt::format(
        "Wrote {}. The module that was exported loads it with\n"
        "model.load_state_dict(safetensors.torch.load_file(path))",
        file);
  }
  return fmt::format(
      "Wrote {}. With LibreYOLO it becomes ONNX, or with format tensorrt an engine:\n"
      "libreyolo export --model {} --imgsz {} --format onnx",
      file, shell_quoted(file), image_size);
}

Table class_table(const std::map<std::string, double>& metrics) {
  Table table = {{"Class", "mAP50-95"}};
  for (const auto& [name, value] : metrics) {
    const size_t slash = name.find('/');
    if (slash != std::string::npos)
      table.push_back({name.substr(slash + 1), fmt::format("{:.3f}", value)});
  }
  return table;
}

Table cost_table(const CompareEvent& comparison) {
  const bool replayed = comparison.tier != Tier::off;
  Table table = {{"", "Eager"}, {"Step time"}, {"GPU busy"}, {"Launches per step"}, {"Memory"}};
  const auto add_leg = [&](const CompareLeg& leg) {
    table[1].push_back(fmt::format("{:.2f} ms", leg.step_ms));
    table[2].push_back(leg.launches > 0 ? fmt::format("{:.0f} %", 100 * leg.gpu_busy) : "–");
    table[3].push_back(leg.launches > 0 ? fmt::format("{:.0f}", leg.launches) : "–");
    table[4].push_back(format_bytes(leg.memory_bytes));
  };
  add_leg(comparison.eager);
  if (!replayed) return table;
  table[0].emplace_back(comparison.tier == Tier::step ? "Replay" : "Replay (network)");
  add_leg(comparison.replay);
  table.push_back({"Capture", "", fmt::format("{:.0f} ms", comparison.capture_ms)});
  const int64_t steps = comparison.repaid_after;
  table.push_back({"Repaid after", "",
                   steps > 0 ? fmt::format("{} step{}", steps, steps == 1 ? "" : "s") : "never"});
  return table;
}

Table difference_table(const CompareEvent& comparison) {
  Table table = {{fmt::format("Largest difference in {} steps", comparison.steps)},
                 {"Loss"},
                 {"Parameters"},
                 {"Buffers"}};
  const auto add_pair = [&](const char* heading, const Difference& difference) {
    table[0].emplace_back(heading);
    table[1].push_back(fmt::format("{:.2g}", difference.loss));
    table[2].push_back(fmt::format("{:.2g}", difference.parameters));
    table[3].push_back(fmt::format("{:.2g}", difference.buffers));
  };
  add_pair("Eager to eager", comparison.eager_to_eager);
  if (comparison.tier != Tier::off) add_pair("Replay to eager", comparison.replay_to_eager);
  return table;
}

Table blocker_table(const CheckEvent& check) {
  Table table = {{"Module", "Stage", "Blocker", "Operation", "Count", "What to do"}};
  for (const Blocker& blocker : check.blockers) {
    table.push_back({blocker.module, blocker.phase, blocker.kind, blocker.operation,
                     format_count(blocker.count), blocker.advice});
  }
  return table;
}

}  // namespace reprise::run
