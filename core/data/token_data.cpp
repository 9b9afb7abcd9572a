#include "data/token_data.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <span>

#include "base/error.h"
#include "base/text.h"
#include "data/shuffle.h"
#include "data/stories.h"

namespace reprise::data {
namespace {

template <typename Token>
std::span<const Token> tokens_of(std::string_view bytes) {
  return {reinterpret_cast<const Token*>(bytes.data()), bytes.size() / sizeof(Token)};
}

template <typename Token>
int64_t first_at_least(std::string_view bytes, int64_t limit) {
  const std::span<const Token> tokens = tokens_of<Token>(bytes);
  if (limit > std::numeric_limits<Token>::max()) return std::ssize(tokens);
  return std::ranges::find_if(tokens, [&](Token token) { return token >= limit; }) - tokens.begin();
}

}  // namespace

TokenData::TokenData(Options options) : options_(std::move(options)) {
  const std::string& source = options_.source;
  if (source.empty()) throw InputError("no data is set; give a text file, or builtin:stories");
  if (source == "builtin:stories") {
    examine(generated_ = generate_stories());
  } else if (source.starts_with("builtin:")) {
    throw InputError("{}: the built-in text is builtin:stories", source);
  } else {
    examine(MappedFile(source).bytes());
    file_ = FileHandle(source, O_RDONLY);
  }
}

void TokenData::examine(std::string_view bytes) {
  const std::string& source = options_.source;
  if (bytes.empty()) throw InputError("{}: the file is empty", source);
  if (options_.format != "text") {
    width_ = options_.format == "auto" ? guess_width(bytes) : options_.format == "uint16" ? 2 : 4;
  }
  if (bytes.size() % width_ != 0) {
    throw InputError("{}: its {} bytes are no whole number of uint{} tokens; is it cut off?",
                     source, format_count(std::ssize(bytes)), width_ * 8);
  }
  size_ = std::ssize(bytes) / width_;
  const int64_t window = options_.sample_length + 1;
  if (size_ < 2 * window) {
    throw InputError("{}: too short: it has {} {}, and seq_len {} needs at least {}", source,
                     format_count(size_), is_text() ? "bytes" : "tokens", options_.sample_length,
                     format_count(2 * window));
  }
  require_known_tokens(bytes);
  training_size_ = size_ - std::max(window, size_ / 10);
}

int TokenData::guess_width(std::string_view bytes) const {
  const std::string extension =
      lowercase(std::filesystem::path(options_.source).extension().string());
  if (extension == ".u16") return 2;
  if (extension == ".u32") return 4;
  if (extension != ".bin" && extension != ".tokens") return 1;
  // No vocabulary has 2^20 tokens, so the upper half of a uint32 is tiny. In uint16 data every
  // second token would have to be.
  const auto start = tokens_of<uint32_t>(bytes.substr(0, 1 << 22));
  return std::ranges::all_of(start, [](uint32_t token) { return token < (1U << 20); }) ? 4 : 2;
}

void TokenData::require_known_tokens(std::string_view bytes) const {
  const int64_t limit = options_.vocabulary;
  const int64_t position = width_ == 1   ? first_at_least<uint8_t>(bytes, limit)
                           : width_ == 2 ? first_at_least<uint16_t>(bytes, limit)
                                         : first_at_least<uint32_t>(bytes, limit);
  if (position == size_) return;
  throw InputError(
      "{}: token {} at byte {} (read as uint{}) is outside the model's vocabulary of {}; {}, or "
      "set "
      "data_format",
      options_.source, token_in(bytes, position), position * width_, width_ * 8, limit,
      options_.larger_vocabulary);
}

uint32_t TokenData::token_in(std::string_view bytes, int64_t position) const {
  if (width_ == 1) return tokens_of<uint8_t>(bytes)[position];
  return width_ == 2 ? tokens_of<uint16_t>(bytes)[position] : tokens_of<uint32_t>(bytes)[position];
}

std::string TokenData::describe() const {
  const std::string what = is_text() ? "bytes of text" : fmt::format("uint{} tokens", width_ * 8);
  return fmt::format("{} {}, the last {} for validation", format_count(size_), what,
                     format_count(size_ - training_size_));
}

int64_t TokenData::windows_per_epoch() const {
  return std::max<int64_t>((training_size_ - 1) / options_.sample_length - 1, 1);
}

void TokenData::read_window(int64_t start, int32_t* tokens) const {
  std::string bytes((options_.sample_length + 1) * width_, '\0');
  if (!file_) {
    generated_.copy(bytes.data(), bytes.size(), start * width_);
  } else if (::pread(file_.get(), bytes.data(), bytes.size(), start * width_) !=
             std::ssize(bytes)) {
    throw InputError("{}: the file has become shorter or unreadable during the run",
                     options_.source);
  }
  for (int64_t at = 0; at <= options_.sample_length; ++at) {
    const uint32_t token = token_in(bytes, at);
    if (token >= options_.vocabulary)
      throw InputError("{}: the file has changed during the run", options_.source);
    tokens[at] = static_cast<int32_t>(token);
  }
}

void TokenData::read_training_window(int64_t index, int32_t* tokens) const {
  const int64_t count = windows_per_epoch();
  const uint64_t seed = mix(options_.seed, index / count);
  const int64_t slack = training_size_ - count * options_.sample_length;
  read_window(shuffled(index % count, count, seed) * options_.sample_length + seed % slack, tokens);
}

int64_t TokenData::validation_windows() const {
  return (size_ - training_size_ - 1) / options_.sample_length;
}

void TokenData::read_validation_window(int64_t index, int32_t* tokens) const {
  read_window(training_size_ + index * options_.sample_length, tokens);
}

}  // namespace reprise::data
