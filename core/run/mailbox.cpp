#include "run/mailbox.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "base/error.h"
#include "base/files.h"
#include "base/interruption.h"
#include "base/text.h"

namespace reprise::run {
namespace {

constexpr std::string_view mailbox_name = "commands.jsonl";

/// Opens the file anew, since that is when NFS shows what another machine wrote.
std::string mail_from(const std::filesystem::path& file, ino_t identity, off_t offset) {
  const FileHandle handle(file, O_RDONLY | O_NONBLOCK | O_NOFOLLOW);
  struct stat status{};
  // Whoever can write to the folder could put a file of their own in its place.
  if (::fstat(handle.get(), &status) != 0 || status.st_ino != identity) return {};
  std::string text(std::clamp<off_t>(status.st_size - offset, 0, 1 << 20), '\0');
  text.resize(std::max<ssize_t>(::pread(handle.get(), text.data(), text.size(), offset), 0));
  return text.substr(0, text.rfind('\n') + 1);
}

}  // namespace

Mailbox::Mailbox(const std::filesystem::path& folder, std::function<void(const Command&)> deliver)
    : file_(folder / mailbox_name) {
  std::filesystem::remove(file_);
  // Held open, so that no other file gets its number.
  FileHandle own(file_, O_RDONLY | O_CREAT | O_EXCL, S_IRUSR | S_IWUSR);
  reader_ = std::jthread(
      [this, own = std::move(own), deliver = std::move(deliver)](const std::stop_token& stop) {
        struct stat status{};
        ::fstat(own.get(), &status);
        for (off_t offset = 0; sleep_unless(stop, std::chrono::milliseconds(40));) {
          try {
            const std::string lines = mail_from(file_, status.st_ino, offset);
            offset += std::ssize(lines);
            for (const std::string& line : split(lines, "\n")) {
              if (const std::optional<Command> command = parse_command(line)) deliver(*command);
            }
          } catch (const InputError&) {
            // The folder is out of reach for now; training does not depend on it.
            continue;
          }
        }
      });
}

Mailbox::~Mailbox() {
  std::error_code already_gone;
  std::filesystem::remove(file_, already_gone);
}

void post_command(const std::filesystem::path& folder, const Command& command) {
  const FileHandle file(folder / mailbox_name, O_WRONLY | O_APPEND | O_NONBLOCK | O_NOFOLLOW);
  if (!write_all(file.get(), to_json(command) + "\n")) {
    throw InputError("{}: {}", (folder / mailbox_name).string(), last_system_error());
  }
}

}  // namespace reprise::run
