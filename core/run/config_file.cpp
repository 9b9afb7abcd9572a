#include "run/config_file.h"

#include <fmt/format.h>
#include <yaml-cpp/yaml.h>

#include "base/error.h"
#include "base/files.h"
#include "base/text.h"

namespace reprise::run {
namespace fs = std::filesystem;
namespace {

constexpr size_t largest_config = 1'000'000;

std::string value_text(const std::string& key, const YAML::Node& value) {
  if (value.IsScalar()) return value.Scalar();
  if (!value.IsSequence() || find_option(key).key != "freeze") {
    throw InputError("{}: takes one value, not a list or a map", key);
  }
  return fmt::to_string(fmt::join(value.as<std::vector<std::string>>(), ","));
}

class ConfigReader {
 public:
  explicit ConfigReader(fs::path file) : file_(std::move(file)) {}

  void read_map(const YAML::Node& map, const std::string& prefix) {
    for (const auto& entry : map) {
      const std::string key = prefix + entry.first.Scalar();
      if (lowercase(key) == "architecture" && entry.second.IsMap()) {
        read_map(entry.second, std::string(architecture_prefix));
        continue;
      }
      try {
        read_entry(key, entry.second, entry.first.Mark().line + 1);
      } catch (const InputError& error) {
        throw InputError("{}:{}: {}", file_.string(), entry.first.Mark().line + 1, error.what());
      }
    }
  }

  const Settings& settings() const { return settings_; }

 private:
  void read_entry(const std::string& key, const YAML::Node& value, int line) {
    if (value.IsNull()) return;
    if (lowercase(key) == "format_version") {
      if (value.Scalar() == std::to_string(format_version)) return;
      throw InputError("format version {} is not the {} that this Reprise reads; update Reprise",
                       value.Scalar(), format_version);
    }
    const std::string name = set(settings_, key, value_text(key, value), file_.parent_path());
    const auto [earlier, is_new] = lines_.emplace(name, line);
    if (!is_new) throw InputError("{} is already set on line {}", name, earlier->second);
  }

  fs::path file_;
  Settings settings_;
  std::map<std::string, int> lines_;
};

}  // namespace

Settings read_config(const fs::path& file) {
  const MappedFile content(file);
  if (content.bytes().size() > largest_config) {
    throw InputError("{}: a config has at most {}", file.string(), format_bytes(largest_config));
  }
  try {
    const YAML::Node root = YAML::Load(std::string(content.bytes()));
    if (!root.IsMap()) {
      throw InputError("{}: a config has lines of the form 'key: value'", file.string());
    }
    ConfigReader reader(file);
    reader.read_map(root, "");
    return reader.settings();
  } catch (const YAML::Exception& error) {
    throw InputError("{}:{}: not valid YAML: {}", file.string(), error.mark.line + 1, error.msg);
  }
}

std::string to_yaml(const Settings& settings) {
  YAML::Emitter yaml;
  yaml << YAML::BeginMap << "format_version" << std::to_string(format_version);
  for (const Option& option : options()) {
    const auto found = settings.find(std::string(option.key));
    if (found == settings.end()) continue;
    yaml << found->first;
    // YAML 1.1 readers would take a bare `on` for true and `10:12` for a number.
    if (std::holds_alternative<std::string RunConfig::*>(option.field)) yaml << YAML::DoubleQuoted;
    yaml << found->second;
  }
  std::map<std::string, std::string> sizes;
  for (const auto& [key, value] : settings) {
    if (key.starts_with(architecture_prefix)) sizes[key.substr(architecture_prefix.size())] = value;
  }
  if (!sizes.empty()) {
    yaml << "architecture" << YAML::BeginMap;
    for (const auto& [name, value] : sizes) yaml << name << value;
    yaml << YAML::EndMap;
  }
  yaml << YAML::EndMap;
  return std::string(yaml.c_str()) + "\n";
}

}  // namespace reprise::run
