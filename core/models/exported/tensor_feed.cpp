#include <fmt/format.h>

#include <cstring>

#include "base/error.h"
#include "base/text.h"
#include "data/safetensors.h"
#include "models/exported/feed.h"

namespace reprise::models::exported {
namespace {

const std::string validation_prefix = "val.";
constexpr std::string_view whole_suffix = ":whole";
/// A tokenizer writes these beside the tokens, and they stand for nothing else.
constexpr std::array tokenizer_names = {"attention_mask", "token_type_ids", "position_ids"};

/// A safetensors file whose tensors have one row for each sample.
class TensorFeed final : public Feed {
 public:
  TensorFeed(const run::RunConfig& config, std::vector<Need> needs)
      : file_(config.data), tensors_(data::read_safetensors(file_).tensors) {
    for (Need& need : needs) {
      if (need.is_target || !need.source.ends_with(whole_suffix)) continue;
      need.source.resize(need.source.size() - whole_suffix.size());
      need.has_batch = false;
    }
    const std::vector<std::string> names = match(needs);
    for (size_t index = 0; index < needs.size(); ++index)
      add(needs[index], names[index], config.batch);
    order_ = RowOrder(rows_ + validation_rows_, validation_rows_, config);
  }

  void require_within(size_t column, const Limit& limit) override {
    constexpr int64_t piece = 1 << 22;
    for (const std::string& name :
         {sources_[column].name, validation_prefix + sources_[column].name}) {
      if (!tensors_.contains(name)) continue;
      const at::Tensor& tensor = tensors_.at(name);
      for (int64_t start = 0; start < tensor.numel(); start += piece) {
        const at::Tensor part =
            tensor.view(-1).slice(0, start, start + piece).to(at::kLong, false, true);
        const std::span values(part.const_data_ptr<int64_t>(), part.numel());
        const auto outside = std::ranges::find_if(values, [&](int64_t value) {
          return (value < 0 || value >= limit.end) && value != limit.ignored;
        });
        if (outside == values.end()) continue;
        const int64_t per_row = tensor.dim() == 0 ? 1 : tensor.stride(0);
        throw InputError("{}: {} has {} in row {}, and the model takes 0 to {}", file_, name,
                         *outside, (start + (outside - values.begin())) / per_row, limit.end - 1);
      }
    }
  }

  std::string describe() const override { return order_.describe(unit()); }
  std::string unit() const override { return "samples"; }
  int64_t samples(Split split) const override { return order_.count(split); }

  Tree read(Split split, std::span<const int64_t> samples, const Staging& staging) const override {
    std::vector<Tree> columns;
    for (size_t column = 0; column < sources_.size(); ++column) {
      const Source& source = sources_[column];
      Shape shape = columns_[column].shape;
      if (columns_[column].has_batch) shape[0] = std::ssize(samples);
      const at::Tensor staged = staging(shape, source.training.scalar_type());
      if (columns_[column].has_batch) {
        gather(source, split, samples, staged);
      } else {
        staged.copy_(source.training);
      }
      columns.emplace_back(staged);
    }
    return Tree::list(std::move(columns));
  }

  std::vector<at::Tensor> prepare(const Tree& batch) const override { return batch.tensors(); }

 private:
  struct Source {
    std::string name;
    at::Tensor training, validation;
  };

  /// By name; and if one need and one tensor are left over, those.
  std::vector<std::string> match(const std::vector<Need>& needs) const {
    std::vector<std::string> offered;
    for (const auto& [name, tensor] : tensors_) {
      if (!name.starts_with(validation_prefix)) offered.push_back(name);
    }
    std::vector<std::string> unused = offered;
    std::vector<std::string> names;
    for (const Need& need : needs) {
      auto found = std::ranges::find(unused, lowercase(need.name), lowercase);
      if (found == unused.end() && is_named_as_target(need.name))
        found = std::ranges::find_if(unused, is_named_as_target);
      names.push_back(!need.source.empty() ? need.source : found == unused.end() ? "" : *found);
      std::erase(unused, names.back());
    }
    for (const char* name : tokenizer_names) std::erase(unused, name);
    if (unused.size() == 1 && std::ranges::count(names, "") == 1)
      *std::ranges::find(names, "") = unused[0];
    for (size_t index = 0; index < needs.size(); ++index)
      names[index] = choose_source(needs[index], names[index], offered, file_);
    return names;
  }

  void add(const Need& need, const std::string& name, int64_t batch) {
    Source source{name, tensors_.at(name)};
    Shape shape = source.training.sizes().vec();
    if (need.has_batch) {
      if (source.training.numel() == 0 || shape.empty())
        throw InputError("{}: {} has no rows; its first size counts the samples", file_, name);
      find_validation_part(source);
      require_plain_meaning(need, source);
      require_same_rows(source);
      shape[0] = batch;
    }
    columns_.push_back(
        {fmt::format("the tensor {}{}", name, need.has_batch ? "" : ", whole"), shape,
         c10::isIntegralType(source.training.scalar_type(), /*includeBool=*/true), need.has_batch});
    sources_.push_back(std::move(source));
  }

  void find_validation_part(Source& source) const {
    const auto found = tensors_.find(validation_prefix + source.name);
    if (found == tensors_.end()) return;
    source.validation = found->second;
    if (source.validation.dim() == 0 || source.validation.dtype() != source.training.dtype() ||
        source.validation.sizes().slice(1) != source.training.sizes().slice(1)) {
      throw InputError("{}: the rows of {} differ from those of {} in shape or type", file_,
                       found->first, source.name);
    }
  }

  /// In a file of fixed sizes, a table of positions can look just like a batch. The first input
  /// with rows says what a batch is.
  void require_plain_meaning(const Need& need, const Source& source) const {
    const bool has_samples = rows_ == 0 || !need.source.empty() || source.validation.defined() ||
                             is_named_as_target(need.name) ||
                             std::ranges::contains(tokenizer_names, need.name);
    if (has_samples) return;
    const Size& batch = need.type.sizes.front();
    if (!batch.is_fixed() || source.training.size(0) != batch.example) return;
    throw InputError(
        "{0}: {1} has {2} rows, just as a batch has. If each batch gets all of it, set inputs to "
        "{3}={1}{4}; if its rows are samples, to {3}={1}",
        file_, source.name, batch.example, need.name, whole_suffix);
  }

  void require_same_rows(const Source& source) {
    const int64_t validation_rows = source.validation.defined() ? source.validation.size(0) : 0;
    if (rows_ == 0) {
      counted_ = source.name;
      rows_ = source.training.size(0);
      validation_rows_ = validation_rows;
    }
    for (const auto& [prefix, own, first] :
         {std::tuple(std::string(), source.training.size(0), rows_),
          {validation_prefix, validation_rows, validation_rows_}}) {
      if (own == first) continue;
      throw InputError("{0}: {1}{2} has {3} rows, and {1}{4} has {5}", file_, prefix, source.name,
                       format_count(own), counted_, format_count(first));
    }
  }

  void gather(const Source& source, Split split, std::span<const int64_t> samples,
              const at::Tensor& staged) const {
    const size_t bytes = staged.nbytes() / samples.size();
    for (size_t index = 0; index < samples.size(); ++index) {
      const int64_t row = order_.row(split, samples[index]);
      const at::Tensor& table = row < rows_ ? source.training : source.validation;
      std::memcpy(static_cast<char*>(staged.data_ptr()) + index * bytes,
                  static_cast<const char*>(table.const_data_ptr()) +
                      (row < rows_ ? row : row - rows_) * bytes,
                  bytes);
    }
  }

  std::string file_;
  std::map<std::string, at::Tensor> tensors_;
  std::vector<Source> sources_;
  std::string counted_;  ///< The tensor that the rows were counted in.
  int64_t rows_ = 0;
  int64_t validation_rows_ = 0;
  RowOrder order_;
};

}  // namespace

std::unique_ptr<Feed> open_tensors(const run::RunConfig& config, const std::vector<Need>& needs) {
  return std::make_unique<TensorFeed>(config, needs);
}

}  // namespace reprise::models::exported
