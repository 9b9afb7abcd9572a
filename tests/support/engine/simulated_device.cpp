#include "engine_support/simulated_device.h"

#include <ATen/ops/empty.h>
#include <gtest/gtest.h>

#include <cstring>
#include <ranges>
#include <thread>

#include "graph/operator_hook.h"

namespace reprise::testing {
namespace {

c10::IValue without_autograd(const c10::IValue& value) {
  if (value.isTensor() && value.toTensor().defined()) {
    const at::Tensor& tensor = value.toTensor();
    return tensor.unsafeGetTensorImpl()->is_wrapped_number() ? tensor : tensor.variable_data();
  }
  if (!value.isTensorList()) return value;
  std::vector<at::Tensor> tensors = value.toTensorVector();
  for (at::Tensor& tensor : tensors) tensor = tensor.variable_data();
  return tensors;
}

torch::jit::Stack copy_of(c10::ArrayRef<c10::IValue> values) {
  return {std::from_range, values | std::views::transform(without_autograd)};
}

/// Undoes a capture, which on a CPU can only learn its calls by running them.
class Undo {
 public:
  Undo(const Undo&) = delete;
  explicit Undo(at::Generator generator)
      : generator_(std::move(generator)), random_(generator_.get_state()) {}

  ~Undo() {
    generator_.set_state(random_);
    for (const auto& [identity, memory] : seen_) {
      const auto& [storage, before] = memory;
      if (before) {
        std::memcpy(storage.mutable_data(), before->data(), before->size());
      } else if (storage.nbytes() > 0) {
        std::memset(storage.mutable_data(), 0xFF, storage.nbytes());
      }
    }
  }

  void note(c10::ArrayRef<c10::IValue> values, bool existed) {
    for (const at::Tensor& tensor : graph::tensors_in(values)) {
      const c10::Storage& storage = tensor.storage();
      const auto [entry, is_new] =
          seen_.try_emplace(storage.unsafeGetStorageImpl(), storage, std::nullopt);
      if (is_new && existed)
        entry->second.second.emplace(static_cast<const char*>(storage.data()), storage.nbytes());
    }
  }

 private:
  at::Generator generator_;
  at::Tensor random_;
  std::map<const void*, std::pair<c10::Storage, std::optional<std::string>>> seen_;
};

}  // namespace

class SimulatedDevice::CallList final : public graph::Graph {
 public:
  struct Call {
    c10::OperatorHandle op;
    torch::jit::Stack arguments, results;
  };

  explicit CallList(SimulatedDevice& device) : device_(device) { ++device_.graphs_; }
  ~CallList() override {
    EXPECT_FALSE(device_.capturing_) << "a graph was destroyed during a capture";
    EXPECT_EQ(thread_, std::this_thread::get_id());
    --device_.graphs_;
  }

  void replay() override {
    EXPECT_FALSE(device_.needs_reset_) << "a graph was replayed after a failed capture";
    const at::AutoDispatchBelowADInplaceOrView no_autograd;
    for (const Call& call : calls) {
      torch::jit::Stack stack = call.arguments;
      call.op.callBoxed(stack);
      const std::vector<at::Tensor> fresh = graph::tensors_in(stack);
      const std::vector<at::Tensor> captured = graph::tensors_in(call.results);
      for (size_t index = 0; index < fresh.size(); ++index) {
        if (!fresh[index].is_alias_of(captured[index])) captured[index].copy_(fresh[index]);
      }
    }
  }

  int64_t nodes() const override { return std::ssize(calls); }

  std::vector<Call> calls;

 private:
  SimulatedDevice& device_;
  std::thread::id thread_ = std::this_thread::get_id();
};

SimulatedDevice::~SimulatedDevice() { EXPECT_EQ(graphs_, 0) << "a graph outlives its device"; }

std::unique_ptr<graph::Graph> SimulatedDevice::capture(const std::function<void()>& work) {
  EXPECT_FALSE(needs_reset_);
  auto list = std::make_unique<CallList>(*this);
  Undo undo(generator());
  const graph::OperatorHook hook([&](const graph::OperatorCall& call) {
    if (call.op.hasTag(at::Tag::data_dependent_output))
      throw std::runtime_error("host read in a capture");
    undo.note(call.arguments(), true);
    torch::jit::Stack arguments = copy_of(call.arguments());
    call.proceed();
    undo.note(call.results(), false);
    // These change how a tensor is seen and launch nothing.
    if (call.op.hasTag(at::Tag::inplace_view)) return;
    list->calls.push_back({call.op, std::move(arguments), copy_of(call.results())});
  });
  capturing_ = needs_reset_ = true;
  try {
    work();
  } catch (...) {
    capturing_ = false;
    throw;
  }
  capturing_ = needs_reset_ = false;
  return list;
}

void SimulatedDevice::reset() {
  EXPECT_EQ(graphs_, 0);
  needs_reset_ = false;
}

}  // namespace reprise::testing
