#pragma once

#include <ATen/core/dispatch/Dispatcher.h>

namespace reprise::ops {

/// The dispatcher's entry for an operation, which leads to the form for its tensors' device.
template <typename Signature>
c10::TypedOperatorHandle<Signature> find_operation(const char* name) {
  return c10::Dispatcher::singleton().findSchemaOrThrow(name, "").typed<Signature>();
}

}  // namespace reprise::ops
