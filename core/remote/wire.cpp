#include "remote/wire.h"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <csignal>

#include "run/json_forms.h"

namespace reprise::remote {
namespace {

constexpr size_t longest_message = 16 << 20;

}  // namespace

Wire::Wire(int input, int output, std::function<void()> while_waiting)
    : input_(input), output_(output), while_waiting_(std::move(while_waiting)) {
  std::signal(SIGPIPE, SIG_IGN);
  ::fcntl(output, F_SETFL, ::fcntl(output, F_GETFL) | O_NONBLOCK);
}

void Wire::wait_for(int descriptor, short events) const {
  pollfd wanted{descriptor, events};
  while (::poll(&wanted, 1, 100) <= 0) while_waiting_();
}

void Wire::send(Message message) {
  if (!message.bytes.empty()) message.fields["bytes"] = message.bytes.size();
  const std::string all = run::dumped(message.fields) + "\n" + message.bytes;
  for (std::string_view rest = all; !rest.empty();) {
    wait_for(output_, POLLOUT);
    const ssize_t count = ::write(output_, rest.data(), rest.size());
    if (count < 0 && errno != EAGAIN && errno != EINTR) throw Disconnected("the connection closed");
    rest.remove_prefix(std::max<ssize_t>(count, 0));
  }
}

void Wire::read_more() {
  if (unread_.size() > longest_message) throw Disconnected("it sent a message of over 16 MB");
  wait_for(input_, POLLIN);
  std::array<char, 1 << 16> piece;  // NOLINT(cppcoreguidelines-pro-type-member-init)
  const ssize_t count = ::read(input_, piece.data(), piece.size());
  if (count < 0 && (errno == EAGAIN || errno == EINTR)) return;
  if (count <= 0) throw Disconnected("the connection closed");
  unread_.append(piece.data(), count);
}

std::string Wire::receive_line() {
  size_t end = unread_.find('\n');
  while (end == std::string::npos) {
    const size_t searched = unread_.size();
    read_more();
    end = unread_.find('\n', searched);
  }
  std::string line = unread_.substr(0, end);
  unread_.erase(0, end + 1);
  return line;
}

Message Wire::receive() {
  const std::string line = receive_line();
  Message message;
  size_t count = 0;
  try {
    message.fields = run::parse_line(line);
    count = message.fields.value("bytes", count);
  } catch (const nlohmann::json::exception&) {
    throw Disconnected("it sent what is no message: {:.80}", line);
  }
  while (unread_.size() < count) read_more();
  message.bytes = unread_.substr(0, count);
  unread_.erase(0, count);
  return message;
}

}  // namespace reprise::remote
