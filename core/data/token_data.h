#pragma once

#include <cstdint>
#include <string>

#include "base/files.h"

namespace reprise::data {

/// A text file as bytes, or a file of little-endian tokens, cut into windows. A window has one
/// token more than a sample, for the last label. The last tenth is kept for validation.
class TokenData {
 public:
  struct Options {
    std::string source;           ///< A path, or "builtin:stories".
    std::string format = "auto";  ///< auto, text, uint16 or uint32
    int64_t sample_length = 0;
    int64_t vocabulary = 0;
    uint64_t seed = 0;
    std::string larger_vocabulary = "raise architecture.vocab_size";  ///< How to get one.
  };

  /// Throws InputError.
  explicit TokenData(Options options);

  bool is_text() const { return width_ == 1; }
  std::string describe() const;

  int64_t windows_per_epoch() const;
  /// Windows count on through the epochs; each epoch has its own order and its own cuts.
  void read_training_window(int64_t index, int32_t* tokens) const;

  int64_t validation_windows() const;
  void read_validation_window(int64_t index, int32_t* tokens) const;

 private:
  uint32_t token_in(std::string_view bytes, int64_t position) const;
  void examine(std::string_view bytes);
  int guess_width(std::string_view bytes) const;
  void require_known_tokens(std::string_view bytes) const;
  void read_window(int64_t start, int32_t* tokens) const;

  Options options_;
  /// Read and not mapped: a mapped file that an editor shortens would end the program.
  FileHandle file_;
  std::string generated_;
  int64_t size_ = 0;
  int width_ = 1;
  int64_t training_size_ = 0;
};

}  // namespace reprise::data
