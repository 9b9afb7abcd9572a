#include "models/exported/objective.h"

#include <ATen/ops/cross_entropy_loss.h>
#include <ATen/ops/mse_loss.h>
#include <fmt/format.h>

#include "base/error.h"

namespace reprise::models::exported {
namespace {

/// PyTorch's default for a label that does not count.
constexpr int64_t ignored_label = -100;

/// Sizes of 1 after the batch do not count, and -1 stands for any.
bool are_alike(Shape output, Shape target) {
  for (Shape* shape : {&output, &target}) {
    if (!shape->empty())
      shape->erase(std::remove(shape->begin() + 1, shape->end(), 1), shape->end());
  }
  return std::ranges::equal(output, target, [](int64_t a, int64_t b) { return a == b || a < 0; });
}

}  // namespace

Objective::Objective(const Program& program, std::string choice) : kind_(std::move(choice)) {
  const auto find = [&](const std::string& name, bool is_scalar) {
    const auto& outputs = program.outputs;
    const auto named = std::ranges::find(outputs, name, &Program::Output::name);
    if (named != outputs.end()) return named;
    return std::ranges::find_if(outputs, [&](const Program::Output& output) {
      return !output.type.is_integer() && output.type.sizes.empty() == is_scalar;
    });
  };
  if (kind_ == "auto" && find("loss", true) != program.outputs.end()) kind_ = "model";
  const auto found = needs_target() ? find("logits", false) : find("loss", true);
  if (found == program.outputs.end()) {
    throw InputError("{}: the model returns no {}; change the option loss", program.file,
                     needs_target() ? "predictions to compare with a target"
                                    : "single number, and nothing named loss");
  }
  output_ = found - program.outputs.begin();
  output_name_ = found->name;
}

std::optional<Limit> Objective::fit(const Shape& output, const Column& target,
                                    const std::string& data) {
  if (kind_ == "auto") kind_ = target.is_integer ? "cross_entropy" : "mse";
  const auto rank = std::ssize(output);
  // Sequences have their classes last, and images after the batch.
  const std::array axes =
      rank == 3 ? std::array<int64_t, 2>{2, 1} : std::array<int64_t, 2>{1, rank - 1};
  if (kind_ == "mse" || !target.is_integer) {
    if (are_alike(output, target.shape) && (kind_ == "mse" || rank > 1)) return std::nullopt;
  } else if (rank > 1) {
    for (const int64_t axis : axes) {
      Shape places = output;
      places.erase(places.begin() + axis);
      if (!are_alike(places, target.shape) || output[axis] == 1) continue;
      class_axis_ = axis;
      return output[axis] < 0 ? std::nullopt : std::optional(Limit{output[axis], ignored_label});
    }
  }
  throw InputError("{}: {} cannot compare the model's {} of [{}] with {} of [{}]", data, kind_,
                   output_name_, fmt::join(output, ", "), target.source,
                   fmt::join(target.shape, ", "));
}

std::string Objective::describe() const {
  if (!needs_target()) return fmt::format("what the model returns as '{}'", output_name_);
  return fmt::format("{} of the model's {} against the target",
                     kind_ == "auto"  ? "cross-entropy or mean squared error"
                     : kind_ == "mse" ? "mean squared error"
                                      : "cross-entropy",
                     output_name_);
}

at::Tensor Objective::loss(const at::Tensor& output, const at::Tensor& target) const {
  const at::Tensor values = output.to(at::kFloat);
  if (!needs_target()) return values.dim() == 0 ? values : values.mean();
  if (class_axis_) {
    return at::cross_entropy_loss(values.movedim(*class_axis_, -1).flatten(0, -2),
                                  target.flatten().to(at::kLong));
  }
  const at::Tensor wanted = target.to(at::kFloat).reshape_as(values);
  if (kind_ == "mse") return at::mse_loss(values, wanted);
  return values.dim() == 3 ? at::cross_entropy_loss(values.flatten(0, 1), wanted.flatten(0, 1))
                           : at::cross_entropy_loss(values, wanted);
}

at::Tensor Objective::accuracy(const at::Tensor& output, const at::Tensor& target) const {
  if (!class_axis_) return {};
  const at::Tensor labels = target.flatten().to(at::kLong);
  return output.argmax(class_axis_).flatten().eq(labels).sum().div(labels.ne(ignored_label).sum());
}

}  // namespace reprise::models::exported
