#pragma once

#include <ATen/core/dispatch/Dispatcher.h>

#include <functional>

namespace reprise::graph {

struct OperatorCall {
  const c10::OperatorHandle& op;
  /// Its last entries are the arguments; after `proceed`, the results.
  torch::jit::Stack& stack;
  std::function<void()> proceed;

  c10::ArrayRef<c10::IValue> arguments() const;
  c10::ArrayRef<c10::IValue> results() const;
};

/// The defined tensors among `values`, those in lists included.
std::vector<at::Tensor> tensors_in(c10::ArrayRef<c10::IValue> values);

/// While it lives, every operator that this thread calls, forward or backward, goes through the
/// handler, which has to call `proceed` or throw. The newest hook comes first.
class OperatorHook {
 public:
  explicit OperatorHook(std::function<void(const OperatorCall&)> handler);
  OperatorHook(const OperatorHook&) = delete;
  OperatorHook& operator=(const OperatorHook&) = delete;
  ~OperatorHook();

  /// The dispatcher's way in.
  static void intercept(const c10::OperatorHandle& op, c10::DispatchKeySet keys,
                        torch::jit::Stack* stack);

 private:
  static void pass(OperatorHook* hook, const c10::OperatorHandle& op, c10::DispatchKeySet keys,
                   torch::jit::Stack& stack);

  std::function<void(const OperatorCall&)> handler_;
  OperatorHook* older_;
  c10::impl::IncludeDispatchKeyGuard included_;
};

}  // namespace reprise::graph
