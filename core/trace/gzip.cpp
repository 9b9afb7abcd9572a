#include "trace/gzip.h"

#include <algorithm>
#include <utility>

namespace reprise::trace {
namespace {

/// ISA-L's input pointers are not const, though it only reads them.
uint8_t* input_of(std::string_view bytes) {
  return reinterpret_cast<uint8_t*>(const_cast<char*>(bytes.data()));
}

}  // namespace

bool is_gzip(std::string_view bytes) { return bytes.starts_with("\x1f\x8b"); }

Deflater::Deflater()
    : stream_(std::make_unique<isal_zstream>()), workspace_(ISAL_DEF_LVL1_DEFAULT) {
  start();
}

void Deflater::start() {
  isal_deflate_init(stream_.get());
  stream_->gzip_flag = IGZIP_GZIP;
  stream_->level = 1;
  stream_->level_buf = workspace_.data();
  stream_->level_buf_size = workspace_.size();
}

void Deflater::pump(std::string_view piece, bool last) {
  constexpr size_t room = 16 << 10;
  stream_->next_in = input_of(piece);
  stream_->avail_in = piece.size();
  stream_->end_of_stream = last;
  do {
    output_.resize(output_.size() + room);
    stream_->next_out = input_of(output_) + output_.size() - room;
    stream_->avail_out = room;
    isal_deflate(stream_.get());
    output_.resize(output_.size() - stream_->avail_out);
  } while (last ? stream_->internal_state.state != ZSTATE_END : stream_->avail_in > 0);
}

void Deflater::add(std::string_view piece) { pump(piece, false); }

std::string Deflater::finish() {
  pump({}, true);
  start();
  output_.shrink_to_fit();
  return std::exchange(output_, {});
}

Inflater::Inflater(std::string_view compressed)
    : state_(std::make_unique<inflate_state>()), compressed_(compressed) {
  isal_inflate_init(state_.get());
  state_->crc_flag = ISAL_GZIP;
}

size_t Inflater::append_to(std::string& text, size_t count) {
  const size_t before = text.size();
  text.resize(before + count);
  size_t made = 0;
  while (made < count && !damaged_) {
    const std::string_view rest = compressed_.substr(consumed_, size_t{1} << 30);
    if (state_->block_state == ISAL_BLOCK_FINISH) {
      if (!is_gzip(rest)) break;
      isal_inflate_reset(state_.get());
      state_->crc_flag = ISAL_GZIP;
    }
    state_->next_in = input_of(rest);
    state_->avail_in = rest.size();
    state_->next_out = input_of(text) + before + made;
    state_->avail_out = count - made;
    const int status = isal_inflate(state_.get());
    consumed_ += rest.size() - state_->avail_in;
    made = count - state_->avail_out;
    const bool starved = made < count && consumed_ == compressed_.size();
    damaged_ = status != ISAL_DECOMP_OK || (starved && state_->block_state != ISAL_BLOCK_FINISH);
  }
  text.resize(before + made);
  return made;
}

}  // namespace reprise::trace
