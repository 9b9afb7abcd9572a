#pragma once

#include <nlohmann/json.hpp>

#include <limits>
#include <optional>
#include <variant>

#include "run/command.h"

/// What the JSON forms of commands, events and messages share.
namespace reprise::run {

#define JSON_FIELDS NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT

// NOLINTNEXTLINE: the macro expands to the JSON library's code.
NLOHMANN_JSON_SERIALIZE_ENUM(Tier,
                             {{Tier::off, "off"}, {Tier::network, "network"}, {Tier::step, "step"}})

/// On one line. Bytes that are not UTF-8 become U+FFFD.
inline std::string dumped(const nlohmann::json& value) {
  return value.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

/// Leaves out what is nested absurdly deep. JSON has no NaN, so null is read as that.
inline nlohmann::json parse_line(std::string_view line) {
  return nlohmann::json::parse(line, [](int depth, auto event, nlohmann::json& value) {
    if (event == nlohmann::json::parse_event_t::value && value.is_null()) {
      value = std::numeric_limits<double>::quiet_NaN();
    }
    return depth <= 16;
  });
}

/// The alternative's `name` goes first, under `tag`, where a person who reads the line looks.
template <typename Variant>
std::string tagged_json(const std::string& tag, const Variant& any) {
  return std::visit(
      [&]<typename Kind>(const Kind& kind) {
        const std::string head = "{\"" + tag + "\":\"" + std::string(Kind::name) + '"';
        if constexpr (std::is_empty_v<Kind>) {
          return head + '}';
        } else {
          return head + ',' + dumped(kind).substr(1);
        }
      },
      any);
}

template <typename Variant, size_t index = 0>
std::optional<Variant> alternative_named(const std::string& name, const nlohmann::json& fields) {
  if constexpr (index == std::variant_size_v<Variant>) {
    return std::nullopt;
  } else {
    using Kind = std::variant_alternative_t<index, Variant>;
    if (name != Kind::name) return alternative_named<Variant, index + 1>(name, fields);
    if constexpr (std::is_empty_v<Kind>) {
      return Kind();
    } else {
      return fields.get<Kind>();
    }
  }
}

/// Nothing for a line that is damaged or of an unknown kind.
template <typename Variant>
std::optional<Variant> parse_tagged(const std::string& tag, std::string_view line) {
  try {
    const nlohmann::json fields = parse_line(line);
    return alternative_named<Variant>(fields.at(tag), fields);
  } catch (const nlohmann::json::exception&) {
    return std::nullopt;
  }
}

}  // namespace reprise::run
