#pragma once

#include <nlohmann/json.hpp>

#include <functional>
#include <string>

#include "base/error.h"

namespace reprise::remote {

/// Rises whenever a message changes its meaning.
inline constexpr int protocol_version = 1;
/// Starts the first line that `reprise attach` writes. A login script may print others before it.
inline constexpr std::string_view greeting_start = R"({"reprise":)";
inline constexpr size_t file_piece_bytes = 2 << 20;

class Disconnected : public Error {
 public:
  using Error::Error;
};

/// A line of JSON and then, if that has "bytes", as many of anything.
struct Message {
  nlohmann::json fields = nlohmann::json::object();
  std::string bytes;
};

/// Messages over two descriptors that it does not own. Throws Disconnected.
class Wire {
 public:
  /// `while_waiting` is called several times a second while nothing moves, and may throw.
  Wire(int input, int output, std::function<void()> while_waiting);

  void send(Message message);
  Message receive();
  std::string receive_line();

 private:
  void wait_for(int descriptor, short events) const;
  void read_more();

  int input_;
  int output_;
  std::function<void()> while_waiting_;
  std::string unread_;
};

}  // namespace reprise::remote
