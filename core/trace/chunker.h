#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "trace/batch.h"
#include "trace/gzip.h"

namespace reprise::trace {

/// Cuts a trace file, plain or gzip, into pieces that hold whole events. Throws InputError.
class Chunker {
 public:
  explicit Chunker(std::string_view file);

  /// Replaces `events` with the next piece. False after the last.
  bool next(std::string& events);
  size_t consumed() const { return inflater_ ? inflater_->consumed() : produced_; }

  /// What follows is known after the last piece.
  Source source() const;
  bool lost_last_event() const { return lost_last_event_; }
  bool mended_last_event() const { return mended_last_event_; }

 private:
  bool read_more(std::string& text, std::string_view what_grows);
  void read_header();
  void cut_trailer(std::string& events);

  std::string_view file_;
  std::optional<Inflater> inflater_;
  size_t produced_ = 0;
  std::string header_;
  std::string rest_;
  std::string trailer_;
  bool finished_ = false;
  bool lost_last_event_ = false;
  bool mended_last_event_ = false;
};

}  // namespace reprise::trace
