#pragma once

#include <span>

#include "models/exported/program.h"
#include "models/recipe.h"

namespace reprise::models::exported {

/// An input of the model, or the target of a loss that Reprise computes.
struct Need {
  std::string name;
  TensorType type;  ///< For the target, that of the model's output.
  bool is_target = false;
  bool has_batch = true;  ///< Whether its first size counts samples.
  bool is_shifted = false;
  std::string source;  ///< If the user has chosen one.
};

/// What a feed gives for a need.
struct Column {
  std::string source;  ///< In words.
  Shape shape;
  bool is_integer = false;
  bool has_batch = true;
};

enum class Split { training, validation };

/// Data, as one column for each need. Makers and checks throw InputError.
class Feed {
 public:
  virtual ~Feed() = default;

  const std::vector<Column>& columns() const { return columns_; }
  virtual void require_within(size_t column, const Limit& limit) = 0;
  /// The slow part, which comes before the first `read`.
  virtual void load(at::Device /*device*/, const run::OnProgress& /*progress*/) {}

  virtual std::string describe() const = 0;
  virtual std::map<std::string, std::string> metadata() const { return {}; }
  virtual std::string unit() const = 0;
  virtual int64_t units_per_sample() const { return 1; }
  virtual int64_t samples(Split split) const = 0;

  /// Training samples count on through the epochs.
  virtual Tree read(Split split, std::span<const int64_t> samples,
                    const Staging& staging) const = 0;
  /// Makes the columns, on the device, from what was read.
  virtual std::vector<at::Tensor> prepare(const Tree& batch) const = 0;

 protected:
  std::vector<Column> columns_;
};

/// One of Option's bits for exported models, by the look of the path.
unsigned kind_of_data(const std::string& data);
std::unique_ptr<Feed> open_feed(const run::RunConfig& config, const std::vector<Need>& needs);

std::unique_ptr<Feed> open_tensors(const run::RunConfig& config, const std::vector<Need>& needs);
std::unique_ptr<Feed> open_images(const run::RunConfig& config, const std::vector<Need>& needs);
std::unique_ptr<Feed> open_text(const run::RunConfig& config, const std::vector<Need>& needs);

/// The need's own choice, which has to be one of `sources`, or else `usual`. Throws InputError if
/// that is empty.
std::string choose_source(const Need& need, const std::string& usual,
                          const std::vector<std::string>& sources, const std::string& data);

bool is_named_as_target(const std::string& name);

/// Which rows of a table are trained on, and in which order.
class RowOrder {
 public:
  RowOrder() = default;
  /// The last `given_for_validation` rows validate; with none, a seeded share does.
  RowOrder(int64_t rows, int64_t given_for_validation, const run::RunConfig& config);

  int64_t count(Split split) const;
  int64_t row(Split split, int64_t sample) const;
  /// "1,000 images, 100 of them for validation"
  std::string describe(const std::string& unit) const;

 private:
  const std::vector<int64_t>& rows(Split split) const;

  std::vector<int64_t> training_, validation_;
  std::optional<uint64_t> seed_;  ///< None keeps the order.
};

}  // namespace reprise::models::exported
