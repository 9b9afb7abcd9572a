#include "graph/operator_hook.h"

#include <torch/library.h>

namespace reprise::graph {
namespace {

/// LibTorch leaves this key unused. It lies below autograd, so backward passes it too.
constexpr c10::DispatchKey hook_key = c10::DispatchKey::Fake;

thread_local OperatorHook* newest_hook = nullptr;

}  // namespace

c10::ArrayRef<c10::IValue> OperatorCall::arguments() const {
  return torch::jit::last(stack, op.schema().arguments().size());
}

c10::ArrayRef<c10::IValue> OperatorCall::results() const {
  return torch::jit::last(stack, op.schema().returns().size());
}

std::vector<at::Tensor> tensors_in(c10::ArrayRef<c10::IValue> values) {
  std::vector<at::Tensor> tensors;
  for (const c10::IValue& value : values) {
    if (value.isTensor() && value.toTensor().defined()) tensors.push_back(value.toTensor());
    if (value.isList()) tensors.append_range(tensors_in(value.toListRef()));
  }
  return tensors;
}

OperatorHook::OperatorHook(std::function<void(const OperatorCall&)> handler)
    : handler_(std::move(handler)), older_(std::exchange(newest_hook, this)), included_(hook_key) {}

OperatorHook::~OperatorHook() { newest_hook = older_; }

void OperatorHook::pass(OperatorHook* hook, const c10::OperatorHandle& op, c10::DispatchKeySet keys,
                        torch::jit::Stack& stack) {
  if (hook) {
    hook->handler_({op, stack, [&] { pass(hook->older_, op, keys, stack); }});
  } else {
    op.redispatchBoxed(keys & c10::DispatchKeySet(c10::DispatchKeySet::FULL_AFTER, hook_key),
                       &stack);
  }
}

void OperatorHook::intercept(const c10::OperatorHandle& op, c10::DispatchKeySet keys,
                             torch::jit::Stack* stack) {
  const c10::impl::ExcludeDispatchKeyGuard only_outermost(hook_key);
  pass(newest_hook, op, keys, *stack);
}

TORCH_LIBRARY_IMPL(_, Fake, library) {
  library.fallback(torch::CppFunction::makeFromBoxedFunction<&OperatorHook::intercept>());
}

}  // namespace reprise::graph
