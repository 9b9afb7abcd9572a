#include "models/exported/feed.h"

#include <fmt/format.h>

#include "base/error.h"
#include "base/text.h"
#include "data/shuffle.h"

namespace reprise::models::exported {

unsigned kind_of_data(const std::string& data) {
  std::error_code unreadable;
  if (std::filesystem::is_directory(data, unreadable)) return run::Option::exported_images;
  return lowercase(data).ends_with(".safetensors") ? run::Option::exported_tensors
                                                   : run::Option::exported_text;
}

std::unique_ptr<Feed> open_feed(const run::RunConfig& config, const std::vector<Need>& needs) {
  if (config.data.empty()) {
    throw InputError(
        "no data is set; give a safetensors file with a tensor for each input, a folder of images "
        "by class, or text or tokens");
  }
  const unsigned kind = kind_of_data(config.data);
  if (kind == run::Option::exported_images) return open_images(config, needs);
  return kind == run::Option::exported_text ? open_text(config, needs)
                                            : open_tensors(config, needs);
}

std::string choose_source(const Need& need, const std::string& usual,
                          const std::vector<std::string>& sources, const std::string& data) {
  const std::string& source = need.source.empty() ? usual : need.source;
  if (std::ranges::contains(sources, source)) return source;
  const std::string offered = fmt::format("{:.300}", fmt::to_string(fmt::join(sources, ", ")));
  if (!need.source.empty()) {
    throw InputError("inputs: {} offers no '{}', only {}{}", data, source, offered,
                     suggestion(source, sources));
  }
  throw InputError(
      "{}: has nothing for {}; set inputs to {}=SOURCE, with one of {}", data,
      need.is_target ? "the loss's target"
                     : fmt::format("the input '{}', which is {}", need.name, need.type.describe()),
      need.name, offered);
}

bool is_named_as_target(const std::string& name) {
  constexpr std::array names = {"labels", "label", "targets", "target", "y"};
  return std::ranges::contains(names, lowercase(name));
}

RowOrder::RowOrder(int64_t rows, int64_t given_for_validation, const run::RunConfig& config) {
  const auto seed = static_cast<uint64_t>(config.seed);
  if (config.shuffle) seed_ = seed;
  const auto held_out = std::min<uint64_t>(
      std::llround(config.validation_share * static_cast<double>(rows)), rows - 1);
  for (int64_t row = 0; row < rows; ++row) {
    const bool validates = given_for_validation > 0 ? row >= rows - given_for_validation
                                                    : data::shuffled(row, rows, ~seed) < held_out;
    (validates ? validation_ : training_).push_back(row);
  }
}

const std::vector<int64_t>& RowOrder::rows(Split split) const {
  return split == Split::training || validation_.empty() ? training_ : validation_;
}

int64_t RowOrder::count(Split split) const { return std::ssize(rows(split)); }

int64_t RowOrder::row(Split split, int64_t sample) const {
  const int64_t epoch = sample / count(split);
  const int64_t place = sample % count(split);
  if (split == Split::validation || !seed_) return rows(split)[place];
  return training_[data::shuffled(place, training_.size(), data::mix(*seed_, epoch))];
}

std::string RowOrder::describe(const std::string& unit) const {
  return fmt::format(
      "{} {}, {}", format_count(std::ssize(training_) + std::ssize(validation_)), unit,
      validation_.empty() ? "none held out from training"
                          : format_count(std::ssize(validation_)) + " of them for validation");
}

}  // namespace reprise::models::exported
