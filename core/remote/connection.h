#pragma once

#include <filesystem>
#include <mutex>
#include <stop_token>

#include "base/files.h"
#include "base/subprocess.h"
#include "remote/address.h"
#include "remote/wire.h"

namespace reprise::remote {

/// `reprise attach` on a host, through the system's ssh. Any thread may ask. Calls throw
/// Disconnected, which says why and what to do, or InputError for what the other side refuses.
class Connection {
 public:
  /// Calls end early once `stop` is requested.
  Connection(const Host& host, std::stop_token stop);

  Message ask(Message request);
  /// A file, or the files in a folder that `wants` by name. Each appears whole or not at all.
  void download(const std::string& path, const std::filesystem::path& target,
                const std::function<bool(const std::filesystem::path&)>& wants);
  /// Returns the file's path on the host.
  std::string upload(const std::filesystem::path& file);

 private:
  void greet();
  [[noreturn]] void explain(const Disconnected& loss);
  void download_file(const std::string& path, const std::filesystem::path& target);

  Host host_;
  TemporaryFolder scratch_;
  FileHandle socket_;
  std::optional<Subprocess> ssh_;
  std::optional<Wire> wire_;
  bool greeted_ = false;
  std::mutex asking_, transferring_;
};

}  // namespace reprise::remote
