#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace reprise::run {

/// Values as typed, by option key. Flags, YAML files, the form, presets and a model's defaults all
/// come as Settings. A model's sizes have the keys "architecture.<name>".
using Settings = std::map<std::string, std::string>;

inline constexpr std::string_view architecture_prefix = "architecture.";

/// Starts a `data` value that names data which Reprise generates itself.
inline constexpr std::string_view builtin_prefix = "builtin:";

/// Starts a `weights` value that names weights which are fetched.
inline constexpr std::string_view hub_prefix = "hub:";

/// As `weights`, those that the model's authors publish.
inline constexpr std::string_view published_weights = "hub:coco";

/// Whether `model` names a file from torch.export, and not one of Reprise's own models.
bool is_exported(std::string_view model);

/// A complete, checked configuration. `options()` documents each member.
struct RunConfig {
  std::string model;
  std::string data;
  std::string data_format = "auto";
  std::string out;
  std::string weights;
  int64_t steps = 0;
  double epochs = 0;
  int64_t batch = 8;
  int64_t accumulate = 1;
  int64_t seq_len = 256;
  int64_t image_size = 640;
  int64_t multi_scale = 0;
  double plain_epochs = 15;
  std::string residency = "auto";
  int64_t seed = 0;

  std::string loss = "auto";
  std::string inputs;
  std::string pixels = "imagenet";
  bool shuffle = true;
  double validation_share = 0.1;
  std::string eval_model;

  std::string optimizer = "adamw";
  double lr = 1e-3;
  double momentum = 0.9;
  double beta2 = 0.999;
  double weight_decay = 0;
  double clip = 0;
  double ema = 0;
  double ema_ramp = 0;
  std::string freeze;

  std::string schedule = "linear";
  int64_t warmup_steps = 100;
  double warmup_epochs = 0;
  double warmup_momentum = 0;
  double decay_share = 0.8;
  double lr_floor = 0;

  std::string device = "auto";
  int64_t gpus = 1;
  std::string precision = "auto";
  bool deterministic = false;
  std::string cuda_graph = "on";
  int64_t graph_warmup = 2;
  int64_t graph_shapes = 16;
  std::string record;

  int64_t eval_every = 0;
  double eval_epochs = 0;
  int64_t eval_batches = 32;
  int64_t sample_tokens = 200;
  int64_t save_every = 0;

  std::map<std::string, double> architecture;

  /// The keys that were given to resume a run. They go over what was changed mid-run.
  std::set<std::string> given_anew;
};

/// One setting: a key of the config, the flag of the same name with dashes, and a row of the form.
struct Option {
  using Field = std::variant<std::string RunConfig::*, int64_t RunConfig::*, double RunConfig::*,
                             bool RunConfig::*>;
  enum class Path { none, file, folder, either };
  /// Bits. An exported model has `exported` and the bit for its kind of data.
  enum Models : unsigned {
    text = 1,
    detectors = 2,
    exported = 4,
    exported_tensors = 8,
    exported_images = 16,
    exported_text = 32,
    all = 63,
  };

  std::string_view key;
  Field field;
  std::string_view section;  ///< The form shows the first section and folds the others away.
  std::string_view label;
  std::string_view help;
  std::vector<std::string> choices;
  double least = 0;
  double most = 1e12;
  Path path = Path::none;
  unsigned models = Models::all;  ///< Those that it has an effect on.
};

std::span<const Option> options();

/// The option for a key in any letter case, with dashes or underscores. Throws InputError, which
/// suggests the nearest key.
const Option& find_option(std::string_view key);

/// Expands "~/", and takes a relative path from `folder`, else from the working folder.
std::string absolute_path(std::string_view text, const std::filesystem::path& folder = {});

/// Checks `text` and stores it in its usual spelling; a relative path is taken from `folder`, else
/// from the working folder. Returns the key's usual spelling. Throws InputError.
std::string set(Settings& settings, std::string_view key, std::string_view text,
                const std::filesystem::path& folder = {});

/// Sets a model's sizes from "NAME=VALUE" pairs, separated by commas. Throws InputError.
void set_sizes(Settings& settings, std::string_view pairs);

/// `base` with `changes` on top. A length in steps replaces the same in epochs, and the reverse.
Settings overlay(Settings base, const Settings& changes);

/// The general defaults, then `model_defaults`, then `settings`. Throws InputError.
RunConfig make_config(const Settings& model_defaults, const Settings& settings);

/// Every value of `config`, so that make_config gives it back.
Settings to_settings(const RunConfig& config);

struct StepRange {
  int64_t first = 0;
  int64_t last = 0;
};

/// Reads "FIRST:LAST", counted from 1 and inclusive; no text gives an empty range.
StepRange parse_step_range(std::string_view text);

}  // namespace reprise::run
