#include "support/ssh_server.h"

#include <netinet/in.h>
#include <unistd.h>

#include <csignal>
#include <thread>

#include "base/error.h"
#include "base/text.h"

namespace reprise::testing {
namespace {

int free_loopback_port() {
  const FileHandle probe(::socket(AF_INET, SOCK_STREAM, 0));
  sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  socklen_t size = sizeof address;
  auto* general = reinterpret_cast<sockaddr*>(&address);
  if (::bind(probe.get(), general, size) != 0 || ::getsockname(probe.get(), general, &size) != 0) {
    throw Error("no loopback port: {}", last_system_error());
  }
  return ntohs(address.sin_port);
}

}  // namespace

SshServer::SshServer() : path_before_(std::getenv("PATH")) {
  const std::string here = folder_.path();
  for (const char* key : {"host", "user"}) {
    Process({"ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder_ / key}).wait();
  }
  const int port = free_loopback_port();
  folder_.write("sshd_config", fmt::format(R"(ListenAddress 127.0.0.1:{1}
HostKey {0}/host
AuthorizedKeysFile {0}/user.pub
PidFile {0}/listening
PasswordAuthentication no
KbdInteractiveAuthentication no
StrictModes no
SetEnv XDG_CACHE_HOME={0}/cache OMP_NUM_THREADS=1
)",
                                           here, port));
  folder_.write("known", fmt::format("[127.0.0.1]:{} {}", port, read_file(folder_ / "host.pub")));
  folder_.write("ssh_config", fmt::format(R"(HostName 127.0.0.1
Port {1}
IdentityFile {0}/user
IdentitiesOnly yes
UserKnownHostsFile {0}/known
)",
                                          here, port));
  const std::filesystem::path ssh = folder_.write("bin/ssh", fmt::format(R"(#!/bin/sh
if [ -e {0}/cut ]; then echo 'Network is unreachable' >&2; exit 255; fi
echo $$ >>{0}/clients
exec /usr/bin/ssh -F {0}/ssh_config "$@"
)",
                                                                         here));
  permissions(ssh, std::filesystem::perms::owner_all);
  ::setenv("PATH", (here + "/bin:" + path_before_).c_str(), 1);

  // As root, sshd insists on this folder, which its service would make.
  if (::geteuid() == 0) std::filesystem::create_directories("/run/sshd");
  sshd_.emplace(
      std::vector<std::string>{"/usr/sbin/sshd", "-D", "-e", "-f", folder_ / "sshd_config"});
  for (int looks = 0; !exists(folder_ / "listening"); ++looks) {
    if (looks == 1000)
      throw Error("sshd did not start: {}", (sshd_->signal(SIGTERM), sshd_->wait().err));
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
}

SshServer::~SshServer() { ::setenv("PATH", path_before_.c_str(), 1); }

void SshServer::cut() const {
  folder_.write("cut", "");
  ::kill(std::stoi(split(read_file(folder_ / "clients"), "\n").back()), SIGKILL);
}

void SshServer::mend() const { remove(folder_ / "cut"); }

}  // namespace reprise::testing
