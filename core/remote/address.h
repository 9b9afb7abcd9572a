#pragma once

#include <optional>
#include <string>

namespace reprise::remote {

/// How to start `reprise` on another machine. No config or run folder can set any of it.
struct Host {
  std::string name;     ///< As ssh takes it: "user@host", or a name from its config.
  std::string program;  ///< By default REPRISE_REMOTE_PROGRAM, or else `reprise` on its PATH.
  std::string prefix;   ///< Shell words before the program when a run starts, such as `srun`.
};

/// "host:path". A relative path starts at the home folder there.
struct Address {
  std::string host;
  std::string path;

  std::string text() const { return host + ":" + path; }
};

/// Nothing if `text` names something on this machine, or has no colon before its first slash.
std::optional<Address> parse_address(const std::string& text);

}  // namespace reprise::remote
