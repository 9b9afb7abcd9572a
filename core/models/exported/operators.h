#pragma once

#include <ATen/core/dispatch/Dispatcher.h>

#include <functional>

namespace reprise::models::exported {

/// Replaces the arguments on the stack with the results.
using Call = std::function<void(torch::jit::Stack&)>;

struct Operator {
  c10::OperatorHandle handle;
  Call call;
};

/// From a target such as "torch.ops.aten.add.Tensor". Throws InputError for one that is unknown,
/// that reaches outside its tensors, or that is known to trust its arguments.
Operator find_operator(const std::string& target);

/// Python's arithmetic on sizes, from a target such as "_operator.floordiv". `result` is the kind
/// of number that it gives. Empty for any other target.
Call find_arithmetic(const std::string& target, c10::TypeKind result);

/// `value` as an argument of that kind, the way Python passes it: a number may stand for a tensor,
/// and an integer for a float. Nothing if it cannot be one.
std::optional<c10::IValue> passed_as(c10::TypeKind kind, const c10::IValue& value);

}  // namespace reprise::models::exported
