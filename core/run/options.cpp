#include "run/options.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstdlib>
#include <optional>

#include "base/error.h"
#include "base/text.h"

namespace reprise::run {
namespace fs = std::filesystem;
namespace {

constexpr size_t longest_value = 4096;
constexpr std::array<std::pair<const char*, const char*>, 3> lengths = {
    {{"steps", "epochs"}, {"warmup_steps", "warmup_epochs"}, {"eval_every", "eval_epochs"}}};

std::string usual_key(std::string_view key) {
  std::string result = lowercase(trimmed(key));
  std::ranges::replace(result, '-', '_');
  std::ranges::replace(result, ' ', '_');
  return result;
}

std::optional<bool> as_truth(std::string_view text) {
  const std::string word = lowercase(text);
  if (word == "true" || word == "yes" || word == "on") return true;
  if (word == "false" || word == "no" || word == "off") return false;
  return std::nullopt;
}

double parse_number(std::string_view key, std::string_view text) {
  std::string digits(text.substr(text.starts_with('+') ? 1 : 0));
  std::erase(digits, '_');
  double value = 0;
  const char* end = digits.data() + digits.size();
  const auto [stop, error] = std::from_chars(digits.data(), end, value);
  if (error == std::errc() && stop == end && std::isfinite(value)) return value;
  const bool has_comma = text.contains(',');
  throw InputError("{}: '{}' is not a number{}", key, text,
                   has_comma ? "; write decimals with a point, and no commas" : "");
}

void parse(const Option& option, std::string_view text, double& value) {
  value = parse_number(option.key, text);
  if (value < option.least) {
    throw InputError("{}: {} is below the least, {}", option.key, text, option.least);
  }
  if (value > option.most) {
    throw InputError("{}: {} is above the most, {}", option.key, text, option.most);
  }
}

void parse(const Option& option, std::string_view text, int64_t& value) {
  double number = 0;
  parse(option, text, number);
  if (number != std::floor(number)) {
    throw InputError("{}: {} is not a whole number", option.key, text);
  }
  value = static_cast<int64_t>(number);
}

void parse(const Option& option, std::string_view text, bool& value) {
  const std::optional<bool> truth = as_truth(text);
  if (!truth) throw InputError("{}: '{}' is neither true nor false", option.key, text);
  value = *truth;
}

void parse(const Option& option, std::string_view text, std::string& value) {
  value = text;
  if (option.key == "record") parse_step_range(text);
  if (option.choices.empty()) return;
  // Editors and YAML libraries rewrite a bare on or off as true or false.
  const std::optional<bool> truth = as_truth(text);
  value = !truth ? lowercase(text) : *truth ? "on" : "off";
  if (!std::ranges::contains(option.choices, value)) {
    throw InputError("{}: '{}' is not one of {}{}", option.key, text,
                     fmt::join(option.choices, ", "), suggestion(text, option.choices));
  }
}

void assign(RunConfig& config, const Option& option, std::string_view text) {
  std::visit([&](auto field) { parse(option, text, config.*field); }, option.field);
}

std::string text_of(const RunConfig& config, const Option& option) {
  return std::visit([&](auto field) { return fmt::to_string(config.*field); }, option.field);
}

double parse_size(std::string_view key, std::string_view text) {
  const std::optional<bool> truth = as_truth(text);
  return truth ? static_cast<double>(*truth) : parse_number(key, text);
}

bool is_positive(const Settings& settings, const std::string& key) {
  const auto found = settings.find(key);
  return found != settings.end() && parse_number(key, found->second) > 0;
}

void require_known_size(const Settings& model_defaults, const std::string& key) {
  if (model_defaults.contains(key)) return;
  std::vector<std::string> sizes;
  for (const auto& [known, value] : model_defaults) {
    if (known.starts_with(architecture_prefix)) {
      sizes.push_back(known.substr(architecture_prefix.size()));
    }
  }
  const std::string name = key.substr(architecture_prefix.size());
  throw InputError("architecture: the model has no size '{}' (it has {}){}", name,
                   fmt::join(sizes, ", "), suggestion(name, sizes));
}

}  // namespace

std::string absolute_path(std::string_view text, const fs::path& folder) {
  if (text.empty() || text.starts_with(builtin_prefix) || text.starts_with(hub_prefix))
    return std::string(text);
  const char* home = std::getenv("HOME");
  if (home && text.starts_with("~/")) return fs::path(home) / text.substr(2);
  return fs::absolute(folder / text.substr(text.starts_with("./") ? 2 : 0));
}

bool is_exported(std::string_view model) { return lowercase(model).ends_with(".pt2"); }

const Option& find_option(std::string_view key) {
  const std::string wanted = usual_key(key);
  std::vector<std::string> keys = {"architecture"};
  for (const Option& option : options()) {
    if (option.key == wanted) return option;
    keys.emplace_back(option.key);
  }
  for (const Option& option : options()) {
    if (usual_key(option.label) == wanted) {
      throw InputError("unknown setting '{}'; did you mean '{}'?", key, option.key);
    }
  }
  throw InputError("unknown setting '{}'{}", key, suggestion(wanted, keys));
}

std::string set(Settings& settings, std::string_view key, std::string_view text,
                const fs::path& folder) {
  if (std::max(key.size(), text.size()) > longest_value) {
    throw InputError("{:.40}: longer than {} characters", key, longest_value);
  }
  text = trimmed(text);
  std::string name = usual_key(key);
  if (name.starts_with(architecture_prefix)) {
    settings[name] = fmt::to_string(parse_size(name, text));
    return name;
  }
  const Option& option = find_option(key);
  RunConfig checked;
  assign(checked, option, text);
  const bool is_path = name == "model" ? is_exported(text) : option.path != Option::Path::none;
  settings[name] = is_path ? absolute_path(text, folder) : text_of(checked, option);
  return name;
}

void set_sizes(Settings& settings, std::string_view pairs) {
  for (const std::string& pair : split(pairs, ",")) {
    const std::vector<std::string> sides = split(pair, "=:");
    if (sides.size() != 2) throw InputError("architecture: '{}' is not NAME=VALUE", pair);
    set(settings, std::string(architecture_prefix) + sides[0], sides[1]);
  }
}

Settings overlay(Settings base, const Settings& changes) {
  for (const auto& [steps, epochs] : lengths) {
    if (is_positive(changes, steps)) base.erase(epochs);
    if (is_positive(changes, epochs)) base.erase(steps);
  }
  // No warm-up at all is a length too.
  if (changes.contains("warmup_steps")) base.erase("warmup_epochs");
  for (const auto& [key, value] : changes) base[key] = value;
  return base;
}

RunConfig make_config(const Settings& model_defaults, const Settings& settings) {
  Settings checked;
  for (const auto& [key, text] : settings) set(checked, key, text);
  RunConfig config;
  for (const auto& [key, text] : overlay(model_defaults, checked)) {
    if (key.starts_with(architecture_prefix)) {
      require_known_size(model_defaults, key);
      config.architecture[key.substr(architecture_prefix.size())] = parse_size(key, text);
    } else {
      assign(config, find_option(key), text);
    }
  }
  if (config.steps > 0 && config.epochs > 0) {
    throw InputError("both steps ({}) and epochs ({}) are set; set one of them to 0", config.steps,
                     config.epochs);
  }
  return config;
}

Settings to_settings(const RunConfig& config) {
  Settings settings;
  for (const Option& option : options()) {
    settings[std::string(option.key)] = text_of(config, option);
  }
  for (const auto& [name, size] : config.architecture) {
    settings[std::string(architecture_prefix) + name] = fmt::to_string(size);
  }
  return settings;
}

StepRange parse_step_range(std::string_view text) {
  if (text.empty()) return {};
  const std::vector<std::string> ends = split(text, ":");
  const Option step{.key = "record", .least = 1};
  StepRange range;
  if (ends.size() == 2) {
    parse(step, ends[0], range.first);
    parse(step, ends[1], range.last);
  }
  if (range.first == 0 || range.last < range.first) {
    throw InputError("record: '{}' is not FIRST:LAST, such as 10:12", text);
  }
  return range;
}

}  // namespace reprise::run
