#include "models/exported/objective.h"

#include <ATen/ops/cross_entropy_loss.h>
#include <ATen/ops/mse_loss.h>
#include <fmt/format.h>

#include <ranges>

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

bool has_output(const Program& program, const std::string& name) {
  return std::ranges::contains(program.outputs, name, &Program::Output::name);
}

/// A single number beside the predictions of a model that sees no labels is often a mere penalty.
void require_one_likely_loss(const Program& program) {
  const auto numbers = std::ranges::count_if(program.outputs, [](const Program::Output& output) {
    return !output.type.is_integer() && output.type.sizes.empty();
  });
  const bool sees_labels =
      std::ranges::any_of(program.inputs, is_named_as_target, &Program::Input::name);
  if (numbers == 1 && (program.outputs.size() == 1 || sees_labels)) return;
  throw InputError(
      "{}: it is not clear which output is the loss. Return it under the name loss; or set loss to "
      "model for the first single number, or to cross_entropy or mse",
      program.file);
}

/// The operator that gives the value in `slot`.
std::string maker_of(const Program& program, Slot slot) {
  for (const Instruction& instruction : program.instructions | std::views::reverse) {
    if (std::ranges::contains(instruction.results, std::optional(slot), &Operand::slot)) {
      return instruction.name;
    }
  }
  return {};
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
  const std::string named_loss = has_output(program, "loss") ? "loss" : "total_loss";
  if (kind_ == "auto" && find(named_loss, true) != program.outputs.end()) {
    if (find(named_loss, true)->name != named_loss) require_one_likely_loss(program);
    kind_ = "model";
  }
  const auto found = needs_target() ? find("logits", false) : find(named_loss, true);
  if (found == program.outputs.end()) {
    throw InputError("{}: the model returns no {}; change the option loss", program.file,
                     needs_target() ? "predictions to compare with a target"
                                    : "single number, and nothing named loss");
  }
  output_ = found - program.outputs.begin();
  output_name_ = found->name;
  maker_ = maker_of(program, found->slot);
}

std::optional<Limit> Objective::fit(const Shape& output, const Column& target,
                                    const std::string& data) {
  if (kind_ == "auto") kind_ = target.is_integer ? "cross_entropy" : "mse";
  const auto rank = std::ssize(output);
  // Sequences have their classes last, and images after the batch.
  const std::array axes = rank == 3 && maker_ != "aten::conv1d"
                              ? std::array<int64_t, 2>{2, 1}
                              : std::array<int64_t, 2>{1, rank - 1};
  if (kind_ == "mse" || !target.is_integer) {
    if (are_alike(output, target.shape) && (kind_ == "mse" || rank > 1)) return std::nullopt;
  } else if (rank > 1) {
    const bool is_turned = maker_ == "aten::transpose" || maker_ == "aten::permute";
    if (rank == 3 && is_turned && output[1] == output[2] && output[1] > 1) {
      throw InputError(
          "{}: either axis of the model's {} of [{}] could hold the classes; let the model return "
          "its loss",
          data, output_name_, fmt::join(output, ", "));
    }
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
    // A batch in which no label counts has the loss 0, where PyTorch's mean is NaN.
    const at::Tensor labels = target.flatten().to(at::kLong);
    return at::cross_entropy_loss(values.movedim(*class_axis_, -1).flatten(0, -2), labels, {},
                                  at::Reduction::Sum)
        .div(labels.ne(ignored_label).sum().clamp_min(1));
  }
  const at::Tensor wanted = target.to(at::kFloat).reshape_as(values);
  if (kind_ == "mse") return at::mse_loss(values, wanted);
  return values.dim() == 3 ? at::cross_entropy_loss(values.flatten(0, 1), wanted.flatten(0, 1))
                           : at::cross_entropy_loss(values, wanted);
}

at::Tensor Objective::counted_labels(const Program& program, const std::vector<at::Tensor>& inputs,
                                     const at::Tensor& target) const {
  if (class_axis_) return target.ne(ignored_label).sum();
  for (size_t index = 0; index < inputs.size() && !needs_target(); ++index) {
    const Program::Input& input = program.inputs[index];
    if (!input.limit || !input.limit->ignored) continue;
    const bool drops_first = input.is_shifted && inputs[index].dim() > 1;
    return (drops_first ? inputs[index].slice(1, 1) : inputs[index])
        .ne(*input.limit->ignored)
        .sum();
  }
  return {};
}

at::Tensor Objective::accuracy(const at::Tensor& output, const at::Tensor& target) const {
  if (!class_axis_) return {};
  const at::Tensor labels = target.flatten().to(at::kLong);
  return output.argmax(class_axis_).flatten().eq(labels).sum().div(labels.ne(ignored_label).sum());
}

}  // namespace reprise::models::exported
