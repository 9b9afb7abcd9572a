#include "trace/arg_store.h"

#include "trace/gzip.h"
#include "trace/json_text.h"

namespace reprise::trace {
namespace {

constexpr size_t arg_block_bytes = 128 << 10;
constexpr size_t most_inflated_blocks = 64;

}  // namespace

uint64_t ArgStore::add(std::string_view json) {
  if (open_.size() >= arg_block_bytes) seal();
  const uint64_t reference = (blocks_.size() + 1) << 32 | open_.size();
  open_ += json;
  open_ += '\0';
  return reference;
}

void ArgStore::seal() {
  if (open_.empty()) return;
  thread_local Deflater deflater;
  deflater.add(open_);
  blocks_.push_back(deflater.finish());
  open_.clear();
}

uint64_t ArgStore::take(ArgStore& other) {
  const uint64_t shift = blocks_.size() << 32;
  std::ranges::move(other.blocks_, std::back_inserter(blocks_));
  other = {};
  return shift;
}

std::string ArgStore::inflate(size_t block) const {
  std::string text;
  Inflater inflater(blocks_[block - 1]);
  while (inflater.append_to(text, arg_block_bytes) > 0) {
  }
  return text;
}

std::string_view ArgCursor::json(SliceId slice) {
  const uint64_t reference = trace_.args_[slice];
  if (reference == 0) return {};
  const size_t block = reference >> 32;
  if (!inflated_.contains(block)) {
    if (inflated_.size() == most_inflated_blocks) inflated_.clear();
    inflated_[block] = trace_.arg_store_->inflate(block);
  }
  return inflated_[block].c_str() + static_cast<uint32_t>(reference);
}

std::string Trace::args_json(SliceId slice) const {
  return std::string(ArgCursor(*this).json(slice));
}

std::vector<Arg> Trace::args(SliceId slice) const {
  const std::string json = args_json(slice);
  if (json.empty()) return {};
  std::optional<std::vector<Arg>> members = json_members(json);
  if (!members) return {{"args", json}};
  for (Arg& member : *members) member.value = json_unquoted(member.value);
  return *members;
}

}  // namespace reprise::trace
