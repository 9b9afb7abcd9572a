#include "ops/transformer.h"

#include <ATen/Context.h>
#include <ATen/TensorOperators.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/scaled_dot_product_attention.h>
#include <ATen/ops/silu.h>
#include <ATen/ops/silu_backward.h>
#include <torch/csrc/autograd/custom_function.h>
#include <torch/library.h>

#include "ops/dispatch.h"

namespace reprise::ops {
namespace {

using at::Tensor;
using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

/// Takes [batch, tokens, heads, size] and returns the three side by side.
Tensor plain_rotate(const Tensor& queries, const Tensor& keys, const Tensor& values,
                    const Tensor& turns, bool backwards) {
  const Tensor cos = turns[0].unsqueeze(1);
  const Tensor sin = turns[1].unsqueeze(1) * (backwards ? -1 : 1);
  const std::vector<Tensor> halves = at::cat({queries, keys}, 2).to(at::kFloat).chunk(2, 3);
  const Tensor turned =
      at::cat({halves[0] * cos - halves[1] * sin, halves[0] * sin + halves[1] * cos}, 3);
  return at::cat({turned.to(values.scalar_type()), values}, 2).contiguous();
}

Tensor plain_swiglu(const Tensor& input) {
  const std::vector<Tensor> halves = input.to(at::kFloat).chunk(2, -1);
  return at::silu(halves[0]).mul_(halves[1]).to(input.scalar_type());
}

Tensor plain_swiglu_backward(const Tensor& gradient, const Tensor& input) {
  const std::vector<Tensor> halves = input.to(at::kFloat).chunk(2, -1);
  const Tensor outer = gradient.to(at::kFloat);
  return at::cat({at::silu_backward(outer * halves[1], halves[0]), at::silu(halves[0]).mul_(outer)},
                 -1)
      .to(input.scalar_type());
}

/// The losses, and the logarithm of each row's sum of exponentials.
std::tuple<Tensor, Tensor> plain_cross_entropy(const Tensor& logits, const Tensor& labels) {
  const Tensor log_sums = logits.to(at::kFloat).logsumexp(1);
  return {log_sums - logits.gather(1, labels.to(at::kLong).unsqueeze(1)).squeeze(1), log_sums};
}

Tensor plain_cross_entropy_backward(const Tensor& gradient, const Tensor& logits,
                                    const Tensor& labels, const Tensor& log_sums) {
  const Tensor shares = (logits - log_sums.unsqueeze(1)).exp_();
  shares.scatter_(1, labels.to(at::kLong).unsqueeze(1), -1, "add");
  return shares.mul_(gradient.unsqueeze(1)).to(logits.scalar_type());
}

struct Rotary : torch::autograd::Function<Rotary> {
  static variable_list forward(AutogradContext* context, const Tensor& packed, const Tensor& turns,
                               int64_t query_heads) {
    context->save_for_backward({turns});
    const int64_t key_heads = (packed.size(2) - query_heads) / 2;
    const std::array sizes = {query_heads, key_heads, key_heads};
    const std::vector<Tensor> parts = packed.split_with_sizes(sizes, 2);
    const at::AutoDispatchBelowADInplaceOrView as_new_tensors;
    return dispatched<plain_rotate>("reprise::rotate", parts[0], parts[1], parts[2], turns, false)
        .split_with_sizes(sizes, 2);
  }

  static variable_list backward(AutogradContext* context, const variable_list& gradients) {
    return {dispatched<plain_rotate>("reprise::rotate", gradients[0], gradients[1], gradients[2],
                                     context->get_saved_variables()[0], true),
            {},
            {}};
  }
};

struct Swiglu : torch::autograd::Function<Swiglu> {
  static Tensor forward(AutogradContext* context, const Tensor& input) {
    context->save_for_backward({input});
    return dispatched<plain_swiglu>("reprise::swiglu", input);
  }

  static variable_list backward(AutogradContext* context, const variable_list& gradients) {
    return {dispatched<plain_swiglu_backward>("reprise::swiglu_backward", gradients[0].contiguous(),
                                              context->get_saved_variables()[0])};
  }
};

struct CrossEntropy : torch::autograd::Function<CrossEntropy> {
  static Tensor forward(AutogradContext* context, const Tensor& logits, const Tensor& labels) {
    auto [losses, log_sums] =
        dispatched<plain_cross_entropy>("reprise::cross_entropy", logits, labels);
    context->save_for_backward({logits, labels, log_sums});
    return losses;
  }

  static variable_list backward(AutogradContext* context, const variable_list& gradients) {
    const variable_list saved = context->get_saved_variables();
    return {dispatched<plain_cross_entropy_backward>("reprise::cross_entropy_backward",
                                                     gradients[0], saved[0], saved[1], saved[2]),
            {}};
  }
};

}  // namespace

Heads rotary_heads(const Tensor& packed, const Tensor& turns, int64_t query_heads) {
  const variable_list heads = Rotary::apply(packed, turns.contiguous(), query_heads);
  return {heads[0].transpose(1, 2), heads[1].transpose(1, 2), heads[2].transpose(1, 2)};
}

Tensor causal_attention(const Heads& heads) {
  // cuDNN wins on long sequences. On short ones it is no faster, and compiles for two seconds.
  at::globalContext().setSDPUseCuDNN(heads.queries.size(2) > 512);
  return at::scaled_dot_product_attention(
      heads.queries, heads.keys, heads.values, {}, 0, /*is_causal=*/true, {},
      /*enable_gqa=*/heads.keys.size(1) != heads.queries.size(1));
}

Tensor attention(const Heads& heads) {
  // cuDNN would compile anew for each size of image.
  at::globalContext().setSDPUseCuDNN(false);
  return at::scaled_dot_product_attention(heads.queries, heads.keys, heads.values);
}

Tensor swiglu(const Tensor& gate_and_up) { return Swiglu::apply(gate_and_up.contiguous()); }

Tensor cross_entropy(const Tensor& logits, const Tensor& labels) {
  return CrossEntropy::apply(logits.contiguous(), labels.contiguous());
}

TORCH_LIBRARY_FRAGMENT(reprise, library) {
  const auto define = [&](const char* schema, auto plain_form) {
    library.def(schema, torch::dispatch(c10::DispatchKey::CPU, plain_form));
  };
  define(
      "rotate(Tensor queries, Tensor keys, Tensor values, Tensor turns, bool backwards) -> Tensor",
      plain_rotate);
  define("swiglu(Tensor input) -> Tensor", plain_swiglu);
  define("swiglu_backward(Tensor gradient, Tensor input) -> Tensor", plain_swiglu_backward);
  define("cross_entropy(Tensor logits, Tensor labels) -> (Tensor, Tensor)", plain_cross_entropy);
  define(
      "cross_entropy_backward(Tensor gradient, Tensor logits, Tensor labels, Tensor log_sums) -> "
      "Tensor",
      plain_cross_entropy_backward);
}

}  // namespace reprise::ops
