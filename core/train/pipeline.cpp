#include "train/pipeline.h"

#include "base/error.h"
#include "ops/optimizer.h"
#include "profile/scope.h"

namespace reprise::train {

void require_finite(const StepResult& result) {
  if (!result.halted) return;
  const run::StepEvent& event = result.event;
  throw Diverged(
      "the {} became {} at step {}; lower the learning rate",
      std::isfinite(event.loss) ? "gradient" : "loss",
      std::isinf(std::isfinite(event.loss) ? event.gradient_norm : event.loss) ? "infinite" : "NaN",
      event.step);
}

Pipeline::Pipeline(graph::Device& device) : device_(device) {
  for (Slot& slot : slots_) {
    slot.control = device.staging_bytes(sizeof(ops::Control)).view(at::kFloat);
    slot.end = device.make_marker();
  }
}

void Pipeline::begin_step() {
  if (issued_ - retired_ == most_in_flight) retire();
  if (std::exchange(drained_, false)) slot(issued_ - 1).end->place();
  slot(issued_).used = 0;
}

at::Tensor Pipeline::staging(at::IntArrayRef shape, at::ScalarType type) {
  Slot& own = slot(issued_);
  const auto bytes = static_cast<int64_t>(c10::multiply_integers(shape) * at::elementSize(type));
  if (own.used == own.staged.size()) own.staged.emplace_back();
  at::Tensor& memory = own.staged[own.used++];
  if (!memory.defined() || memory.numel() < bytes) memory = device_.staging_bytes(bytes);
  return memory.narrow(0, 0, bytes).view(type).view(shape);
}

void Pipeline::end_step(const run::StepEvent& event, const at::Tensor& control) {
  const profile::Scope stage(profile::Phase::update);
  Slot& own = slot(issued_++);
  own.event = event;
  device_.transfer(own.control, control);
  own.end->place();
}

void Pipeline::retire() {
  Slot& own = slot(retired_);
  own.end->wait();
  const ops::Control& control = *ops::structs_in<ops::Control>(own.control);
  own.event.ms = own.end->ms_since(*slot(retired_++ - 1).end);
  own.event.loss = control.loss;
  own.event.gradient_norm = control.gradient_norm;
  own.event.skipped = control.applies == 0;
  finished_.push_back({own.event, control.halted != 0});
}

std::vector<StepResult> Pipeline::collect() {
  while (retired_ < issued_ && slot(retired_).end->reached()) retire();
  return std::exchange(finished_, {});
}

std::vector<StepResult> Pipeline::drain() {
  while (retired_ < issued_) retire();
  drained_ = true;
  return collect();
}

}  // namespace reprise::train
