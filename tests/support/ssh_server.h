#pragma once

#include "support/support.h"

namespace reprise::testing {

#define REQUIRE_SSHD() \
  if (!std::filesystem::exists("/usr/sbin/sshd")) GTEST_SKIP() << "there is no sshd"

/// A real sshd on a loopback port, for this user and with keys of its own. While it lives, `ssh` on
/// the PATH knows it as `host` and reads no other config.
class SshServer {
 public:
  static constexpr const char* host = "test-server";

  SshServer();
  ~SshServer();

  /// Kills the latest ssh client, as a closed laptop would, and lets none in until `mend`.
  void cut() const;
  void mend() const;

 private:
  TempFolder folder_;
  std::string path_before_;
  std::optional<Process> sshd_;
};

}  // namespace reprise::testing
