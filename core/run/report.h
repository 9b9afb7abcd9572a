#pragma once

#include <string>
#include <vector>

#include "run/event.h"

/// Results in words, the same for the window and the command line.
namespace reprise::run {

/// The result in one sentence, such as "Replay is 4.1× faster and gives identical results."
std::string verdict(const CompareEvent& comparison);
std::string verdict(const CheckEvent& check);

/// "Decoding images, 40 %"
std::string describe_progress(std::string_view what, double share);
/// "YOLO, 3 classes: RBC, WBC, Platelets", then a line for each split.
std::vector<std::string> describe(const DatasetSummary& dataset);
/// "loss 1.5 · perplexity 4.5", without those of single classes.
std::string describe(const std::map<std::string, double>& metrics);

/// Two lines, the second a shell command that turns the export into ONNX.
std::string describe_export(const std::string& file, int64_t image_size);

/// The first row holds the headings.
using Table = std::vector<std::vector<std::string>>;
Table cost_table(const CompareEvent& comparison);
Table difference_table(const CompareEvent& comparison);
Table blocker_table(const CheckEvent& check);
Table class_table(const std::map<std::string, double>& metrics);

}  // namespace reprise::run
