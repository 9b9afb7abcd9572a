#pragma once

#include <ATen/core/LegacyTypeDispatch.h>
#include <ATen/core/dispatch/Dispatcher.h>

namespace reprise::ops {

/// The dispatcher's entry for an operation, which leads to the form for its tensors' device.
template <typename Signature>
c10::TypedOperatorHandle<Signature> find_operation(const char* name) {
  return c10::Dispatcher::singleton().findSchemaOrThrow(name, "").typed<Signature>();
}

/// Calls the operation whose `plain_form` autograd differentiates. A GPU brings its own backward.
template <auto plain_form, typename... Args>
auto differentiable(const char* name, const Args&... args) {
  static const auto operation = find_operation<std::remove_pointer_t<decltype(plain_form)>>(name);
  return operation.call(args...);
}

/// Calls, unseen by autograd, the operation whose form for a CPU is `plain_form`.
template <auto plain_form, typename... Args>
auto dispatched(const char* name, const Args&... args) {
  static const auto operation = find_operation<std::remove_pointer_t<decltype(plain_form)>>(name);
  const at::AutoDispatchBelowADInplaceOrView below_autograd;
  return operation.call(args...);
}

}  // namespace reprise::ops
