#pragma once

#include <isa-l/igzip_lib.h>

#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace reprise::trace {

bool is_gzip(std::string_view bytes);

/// Compresses pieces into one gzip stream.
class Deflater {
 public:
  Deflater();
  void add(std::string_view piece);
  /// Returns the stream and starts a new one.
  std::string finish();

 private:
  void start();
  void pump(std::string_view piece, bool last);

  std::unique_ptr<isal_zstream> stream_;
  std::vector<uint8_t> workspace_;
  std::string output_;
};

/// Inflates gzip, also several members in a row. Damage ends the output early.
class Inflater {
 public:
  explicit Inflater(std::string_view compressed);
  /// Appends up to `count` bytes and returns how many; 0 at the end.
  size_t append_to(std::string& text, size_t count);
  size_t consumed() const { return consumed_; }
  bool damaged() const { return damaged_; }

 private:
  std::unique_ptr<inflate_state> state_;
  std::string_view compressed_;
  size_t consumed_ = 0;
  bool damaged_ = false;
};

}  // namespace reprise::trace
