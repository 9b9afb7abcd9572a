#include <ATen/ops/arange.h>
#include <ATen/ops/full_like.h>

#include "data/token_data.h"
#include "models/exported/feed.h"

namespace reprise::models::exported {
namespace {

/// Windows of text or tokens.
class TextFeed final : public Feed {
 public:
  TextFeed(const run::RunConfig& config, const std::vector<Need>& needs)
      : options_{config.data,
                 config.data_format,
                 config.seq_len,
                 std::numeric_limits<int32_t>::max(),
                 static_cast<uint64_t>(config.seed),
                 "export a model with more"},
        data_(options_) {
    for (const Need& need : needs) {
      sources_.push_back(choose_source(need, usual_source(need),
                                       {"tokens", "next_tokens", "ones", "zeros", "positions"},
                                       config.data));
      const std::string& source = sources_.back();
      const std::string tokens = data_.is_text() ? "the text's bytes" : "the tokens";
      columns_.push_back({source == "next_tokens" ? tokens + ", one further on"
                          : source != "tokens"    ? source
                          : need.is_shifted       ? tokens + ", which the model shifts"
                                                  : tokens,
                          {config.batch, config.seq_len},
                          true});
    }
  }

  void require_within(size_t column, const Limit& limit) override {
    if (!sources_[column].ends_with("tokens") || limit.end >= options_.vocabulary) return;
    options_.vocabulary = limit.end;
    data_ = data::TokenData(options_);
  }

  std::string describe() const override { return data_.describe(); }
  std::string unit() const override { return "tokens"; }
  int64_t units_per_sample() const override { return options_.sample_length; }
  int64_t samples(Split split) const override {
    return split == Split::training ? data_.windows_per_epoch() : data_.validation_windows();
  }

  Tree read(Split split, std::span<const int64_t> samples, const Staging& staging) const override {
    const at::Tensor windows = staging({std::ssize(samples), options_.sample_length + 1}, at::kInt);
    auto* window = windows.data_ptr<int32_t>();
    for (const int64_t sample : samples) {
      if (split == Split::training) {
        data_.read_training_window(sample, window);
      } else {
        data_.read_validation_window(sample, window);
      }
      window += windows.size(1);
    }
    return windows;
  }

  std::vector<at::Tensor> prepare(const Tree& batch) const override {
    const int64_t length = options_.sample_length;
    std::vector<at::Tensor> columns;
    for (const std::string& source : sources_) {
      const at::Tensor tokens = batch.tensor().narrow(1, source == "next_tokens" ? 1 : 0, length);
      columns.push_back(source.ends_with("tokens") ? tokens
                        : source == "positions"
                            ? at::arange(length, tokens.options()).expand_as(tokens)
                            : at::full_like(tokens, source == "ones" ? 1 : 0));
    }
    return columns;
  }

 private:
  std::string usual_source(const Need& need) const {
    if (need.is_target) return "next_tokens";
    if (need.type.sizes.size() != 2) return "";
    if (need.name == "attention_mask") return "ones";
    if (need.name == "token_type_ids") return "zeros";
    if (need.name == "position_ids") return "positions";
    if (is_named_as_target(need.name)) return need.is_shifted ? "tokens" : "next_tokens";
    const bool is_first = !std::ranges::contains(sources_, "tokens");
    return need.type.is_integer() && (is_first || need.name == "input_ids") ? "tokens" : "";
  }

  data::TokenData::Options options_;
  data::TokenData data_;
  std::vector<std::string> sources_;  ///< By column.
};

}  // namespace

std::unique_ptr<Feed> open_text(const run::RunConfig& config, const std::vector<Need>& needs) {
  return std::make_unique<TextFeed>(config, needs);
}

}  // namespace reprise::models::exported
