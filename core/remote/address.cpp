#include "remote/address.h"

#include <filesystem>

namespace reprise::remote {

std::optional<Address> parse_address(const std::string& text) {
  const size_t colon = text.find(':');
  std::error_code unreadable;
  if (colon == 0 || colon == std::string::npos || text.find('/') < colon ||
      std::filesystem::exists(text, unreadable)) {
    return std::nullopt;
  }
  return Address{text.substr(0, colon), text.substr(colon + 1)};
}

}  // namespace reprise::remote
