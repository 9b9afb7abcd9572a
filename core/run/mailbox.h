#pragma once

#include <filesystem>
#include <functional>
#include <thread>

#include "run/command.h"

namespace reprise::run {

/// Takes commands from other programs of the same user, through a file in the run folder that only
/// that user can write. Unlike a socket, a file also reaches a cluster's node from its login node.
class Mailbox {
 public:
  /// `deliver` is called on a thread of its own.
  Mailbox(const std::filesystem::path& folder, std::function<void(const Command&)> deliver);
  ~Mailbox();

 private:
  std::filesystem::path file_;
  std::jthread reader_;
};

/// Throws InputError if the run takes no commands from this user.
void post_command(const std::filesystem::path& folder, const Command& command);

}  // namespace reprise::run
