#include <ATen/ATen.h>
#include <torch/csrc/autograd/autograd.h>

#include "engine_support/harness.h"
#include "ops/transformer.h"

namespace reprise::testing {
namespace {

class TransformerOperations : public OnDevice {
 protected:
  using Tensor = at::Tensor;
  using Tensors = std::vector<Tensor>;
  using Form = std::function<Tensor(const Tensors&)>;

  TransformerOperations() { at::manual_seed(2027); }

  /// Compares `fused` on the device with `stock` in double on the host, forward and backward, and
  /// with itself bit for bit.
  void expect_same(const std::vector<std::vector<int64_t>>& shapes, const Form& fused,
                   const Form& stock) {
    const auto device = open_device();
    for (const auto& [type, tolerance] :
         {std::pair{at::kFloat, 1e-5}, {at::kHalf, 3e-3}, {at::kBFloat16, 2e-2}}) {
      Tensors drawn;
      for (const auto& shape : shapes) drawn.push_back(at::randn(shape).to(type));
      Tensor outer;
      const auto results_of = [&, type = type](const Form& form, const at::TensorOptions& options) {
        Tensors inputs;
        for (const Tensor& input : drawn)
          inputs.push_back(input.to(options).detach().requires_grad_());
        const Tensor output = form(inputs);
        if (!outer.defined()) outer = at::randn(output.sizes()).to(type);
        Tensors results = torch::autograd::grad({output}, inputs, {outer.to(output.options())});
        results.push_back(output.detach());
        for (Tensor& result : results) result = result.to(at::kCPU, at::kDouble);
        return results;
      };
      const Tensors expected = results_of(stock, at::kDouble);
      const Tensors first = results_of(fused, at::device(device->where()).dtype(type));
      const Tensors second = results_of(fused, at::device(device->where()).dtype(type));
      for (size_t index = 0; index < expected.size(); ++index) {
        SCOPED_TRACE(c10::str("result ", index, " in ", type, " for ", drawn[0].sizes()));
        ASSERT_EQ(first[index].sizes(), expected[index].sizes());
        for (const double order : {2.0, double{INFINITY}}) {
          EXPECT_LE((first[index] - expected[index]).norm(order).item<double>(),
                    tolerance * expected[index].norm(order).item<double>() + 1e-6);
        }
        EXPECT_TRUE(!repeats(type) || first[index].equal(second[index]));
      }
    }
  }

  static Tensor turns_of(const Tensor& angles, const Tensor& like) {
    return at::stack({angles.cos(), angles.sin()}).to(like.device());
  }

  /// From [batch, tokens, heads, size] to [batch, heads, tokens, size].
  static Tensor turned(const Tensor& packed, const Tensor& angles, int64_t value_heads) {
    const Tensor heads = packed.transpose(1, 2);
    const auto halves = heads.slice(1, 0, -value_heads).chunk(2, 3);
    const Tensor product =
        at::complex(halves[0], halves[1]) * at::polar(at::ones_like(angles), angles);
    return at::cat(
        {at::cat({at::real(product), at::imag(product)}, 3), heads.slice(1, -value_heads)}, 1);
  }

  /// Cut from longer rows, as a batch's are. Some tokens are common, and some never come.
  static Tensor draw_tokens(int64_t vocabulary, int64_t batch, int64_t length) {
    return (at::rand({batch, length + 1}).pow(4) * (vocabulary - 0.5)).to(at::kInt);
  }

  /// Half of the sizes allow wide loads.
  int64_t width(int64_t most) { return up_to(most) * (up_to(2) == 1 ? 8 : 1); }

  std::function<bool(at::ScalarType)> repeats = [](at::ScalarType) { return true; };
};

TEST_P(TransformerOperations, SwigluMatchesStockOperators) {
  for (int round = 0; round < 8; ++round) {
    expect_same(
        {{up_to(3), up_to(40), 2 * width(50)}}, [](const Tensors& x) { return ops::swiglu(x[0]); },
        [](const Tensors& x) { return at::silu(x[0].chunk(2, -1)[0]) * x[0].chunk(2, -1)[1]; });
  }
}

TEST_P(TransformerOperations, GatedMlpMatchesStockOperators) {
  for (int round = 0; round < 8; ++round) {
    const int64_t outer = round < 6 ? 8 * up_to(round < 4 ? 12 : 32) : up_to(100);
    // The first rounds take taller and taller tiles.
    const int64_t inner = round < 4 ? 1448 + 8 * up_to(11) : round < 7 ? 8 * up_to(30) : up_to(100);
    const int64_t rows = round < 4 ? 128 * round + up_to(128) : up_to(100);
    // Gates far from 0 would magnify the rounding of their sums.
    const auto scaled = [](const Tensor& input) { return input / 16; };
    expect_same(
        {{2, rows, outer}, {2 * inner, outer}, {outer, inner}},
        [&](const Tensors& x) {
          return ops::linear_after_gate(ops::gated_linear(scaled(x[0]), x[1]), x[2]);
        },
        [&](const Tensors& x) {
          const Tensors halves = scaled(x[0]).matmul(x[1].t()).chunk(2, -1);
          return (at::silu(halves[0]) * halves[1]).matmul(x[2].t());
        });
  }
}

TEST_P(TransformerOperations, CrossEntropyMatchesStockOperators) {
  for (int round = 0; round < 8; ++round) {
    const int64_t classes = width(1500);
    const Tensor tokens = draw_tokens(classes, up_to(3), up_to(10));
    expect_same(
        {{tokens.size(0), tokens.size(1) - 1, classes}},
        [&](const Tensors& x) {
          return ops::cross_entropy(x[0], tokens.to(x[0].device()).slice(1, 1));
        },
        [&](const Tensors& x) {
          return -x[0].log_softmax(2)
                      .gather(2, tokens.slice(1, 1).to(at::kLong).unsqueeze(2))
                      .mean();
        });
  }
}

TEST_P(TransformerOperations, EmbeddingMatchesAProductWithOneHotRows) {
  for (int round = 0; round < 8; ++round) {
    const int64_t vocabulary = round == 0 ? 20000 : up_to(round < 3 ? 2000 : 60);
    const Tensor tokens = draw_tokens(vocabulary, up_to(5), up_to(round < 3 ? 40 : 900));
    expect_same(
        {{vocabulary, width(round == 0 ? 3 : 80)}},
        [&](const Tensors& x) {
          // A CPU would sum in the table's own type.
          return ops::embedding(on_gpu() ? x[0] : x[0].to(at::kFloat),
                                tokens.to(x[0].device()).slice(1, 1));
        },
        [&](const Tensors& x) {
          return at::one_hot(tokens.slice(1, 1).to(at::kLong), vocabulary)
              .to(at::kDouble)
              .matmul(x[0]);
        });
  }
}

TEST_P(TransformerOperations, LinearMatchesStockOperators) {
  for (int round = 0; round < 8; ++round) {
    const int64_t inputs = width(10);
    const int64_t outputs = width(30);
    // A weight that is computed gets its gradient at once.
    const auto weight = [&](const Tensor& leaf) { return round % 2 == 0 ? leaf : leaf * 2; };
    expect_same(
        {{up_to(3), up_to(400), inputs}, {outputs, inputs}, {outputs}},
        [&](const Tensors& x) { return ops::linear(x[0], weight(x[1]), x[2]); },
        [&](const Tensors& x) { return x[0].matmul(weight(x[1]).t()) + x[2]; });
  }
}

TEST_P(TransformerOperations, LayersOfOneShapeEachGetTheirOwnGradients) {
  // In the last round there are more than one launch takes.
  for (const int64_t layers : {2, 5, 35}) {
    const int64_t inputs = width(6);
    const int64_t outputs = width(6);
    std::vector<std::vector<int64_t>> shapes;
    const int64_t rows = up_to(layers == 2 ? 3000 : 100);
    for (int64_t layer = 0; layer < layers; ++layer)
      shapes.insert(shapes.end(), {{rows, inputs}, {outputs, inputs}, {outputs}});
    const auto side_by_side = [](auto linear) {
      return [linear](const Tensors& x) {
        Tensors results;
        for (size_t at = 0; at < x.size(); at += 3)
          results.push_back(linear(x[at], x[at + 1], x[at + 2]));
        return at::cat(results, 1);
      };
    };
    expect_same(shapes, side_by_side(ops::linear), side_by_side(at::linear));
  }
}

TEST_P(TransformerOperations, LargerLayersGetTheirOwnGradientsAFewAtATime) {
  if (wants_small_inputs()) GTEST_SKIP() << "REPRISE_TEST_SMALL is set";
  const auto device = open_device();
  const Tensor input = at::randn({4096, 400}, device->where());
  Tensors weights;
  Tensors outputs;
  Tensors outers;
  for (int layer = 0; layer < 7; ++layer) {
    weights.push_back(at::randn({400, 400}, device->where()).requires_grad_());
    outputs.push_back(ops::linear(input, weights.back()));
    outers.push_back(at::randn_like(input));
  }
  const Tensors gradients = torch::autograd::grad(outputs, weights, outers);
  for (size_t layer = 0; layer < weights.size(); ++layer)
    EXPECT_TRUE(gradients[layer].allclose(outers[layer].t().mm(input), 1e-4, 1e-2)) << layer;
}

TEST_P(TransformerOperations, WeightGradientsAreReadyWhenBackwardAccumulatesThem) {
  const auto device = open_device();
  const Tensor input = at::randn({50, 16}, device->where());
  const Tensor weight = at::randn({8, 16}, device->where()).requires_grad_();
  for (int round = 0; round < 2; ++round) ops::linear(input, weight).sum().backward();
  EXPECT_TRUE(weight.grad().allclose(2 * input.sum(0).expand({8, 16}), 1e-4, 1e-4));
}

TEST_P(TransformerOperations, RmsNormAddsItsBranchFirst) {
  for (int round = 0; round < 8; ++round) {
    const std::vector<int64_t> shape = {up_to(3), up_to(round == 0 ? 1500 : 20),
                                        round == 1 ? 4096 : 8 + width(round == 0 ? 4 : 150)};
    const auto stock = [](const Tensor& sum, const Tensor& gain) {
      return at::stack({sum, sum * (sum.square().mean(-1, true) + 0.1).rsqrt() * gain});
    };
    const auto fused = [](ops::Residual residual, const Tensor& gain) {
      const Tensor normalized = ops::rms_norm(residual, gain, 0.1);
      return at::stack({residual.sum(), normalized});
    };
    expect_same(
        {shape, shape, {shape[2]}}, [&](const Tensors& x) { return fused({x[0], x[1]}, x[2]); },
        [&](const Tensors& x) { return stock(x[0] + x[1], x[2]); });
    expect_same(
        {shape, {shape[2]}}, [&](const Tensors& x) { return fused({x[0]}, x[1]); },
        [&](const Tensors& x) { return stock(x[0], x[1]); });
  }
}

TEST_P(TransformerOperations, LayerNormAddsAScaledBranchAndMixesTypes) {
  for (int round = 0; round < 8; ++round) {
    const std::vector<int64_t> shape = {up_to(3), up_to(round == 0 ? 1500 : 20),
                                        8 + width(round == 0 ? 4 : 150)};
    const int64_t channels = shape[2];
    expect_same(
        {shape, shape, {channels}, {channels}, {channels}},
        [&](const Tensors& x) {
          ops::Residual residual{x[0].to(at::kFloat) + 3, x[1], x[2].to(at::kFloat)};
          const Tensor normalized = ops::layer_norm(residual, x[3].to(at::kFloat),
                                                    x[4].to(at::kFloat), 0.1, x[1].scalar_type());
          return round % 2 == 0 ? normalized : normalized + residual.sum();
        },
        [&](const Tensors& x) {
          const Tensor sum = x[0] + 3 + x[1] * x[2];
          return at::layer_norm(sum, channels, x[3], x[4], 0.1) + sum * (round % 2);
        });
    expect_same(
        {shape},
        [&](const Tensors& x) {
          ops::Residual residual{x[0]};
          return ops::layer_norm(residual, {}, {}, 0.1, at::kFloat);
        },
        [&](const Tensors& x) { return at::layer_norm(x[0], channels, {}, {}, 0.1); });
  }
}

TEST_P(TransformerOperations, RotaryMatchesComplexMultiplication) {
  for (int round = 0; round < 8; ++round) {
    const int64_t keys = up_to(3);
    const int64_t queries = keys * up_to(3);
    const Tensor angles = at::rand({up_to(20), width(5)}) * 6;
    expect_same(
        {{up_to(3), angles.size(0), queries + 2 * keys, 2 * angles.size(1)}},
        [&](const Tensors& x) {
          const auto heads = ops::rotary_heads(x[0], turns_of(angles, x[0]), queries);
          return at::cat({heads.queries, heads.keys, heads.values}, 1);
        },
        [&](const Tensors& x) { return turned(x[0], angles, keys); });
  }
}

TEST_P(TransformerOperations, AttentionMatchesASoftmaxOfProducts) {
  for (int round = 0; round < 32; ++round) {
    const int64_t size = std::array{16, 32, 64, 24}[round % 4];
    // LibTorch's own backward, which serves other types and sizes, adds in any order.
    repeats = [size](at::ScalarType type) { return size == 16 && type != at::kFloat; };
    const bool is_causal = round / 4 % 4 != 1;
    const bool is_turned = round / 4 % 4 != 2;
    // Shared key heads take other kernels where there are many of them.
    const bool has_many = round >= 8 && round < 12;
    const int64_t keys = has_many ? 12 : up_to(2);
    const int64_t queries = keys * (has_many ? 2 : round % 8 < 4 || size == 16 ? up_to(3) : 1);
    // The first half are short enough for a block to hold a head.
    const int64_t held = size == 64 ? 160 : 256;
    const int64_t tokens = round < 12   ? up_to(has_many ? 70 : held)
                           : round < 16 ? std::array<int64_t, 4>{held, 1, held, 2}[round % 4]
                                        : held + up_to(size == 16 ? 300 : 64);
    const Tensor angles = at::rand({tokens, size / 2}) * (is_turned ? 6 : 0);
    expect_same(
        {{has_many ? 7 : up_to(2), tokens, queries + 2 * keys, size}},
        [&](const Tensors& x) {
          return ops::attention(x[0], is_turned ? turns_of(angles, x[0]) : Tensor(), queries,
                                is_causal);
        },
        [&](const Tensors& x) {
          const Tensors heads =
              turned(x[0], angles, keys).split_with_sizes({queries, keys, keys}, 1);
          Tensor scores = heads[0].matmul(heads[1].repeat_interleave(queries / keys, 1).mT());
          if (is_causal) scores = scores + at::ones({tokens, tokens}).tril().log();
          return (scores / std::sqrt(size))
              .softmax(3)
              .matmul(heads[2].repeat_interleave(queries / keys, 1))
              .transpose(1, 2)
              .flatten(2);
        });
  }
}

RUN_ON_A_SMALL_GPU_TOO(TransformerOperations);

}  // namespace
}  // namespace reprise::testing
