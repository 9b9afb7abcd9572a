// A thread holds eight channels of a row.

#include "cuda/row_norm.h"
#include "cuda/rows.cuh"

namespace reprise::cuda {
namespace {

using Eight = Pack<float, 8>;

static_assert(widest_norm == largest_team * Eight::size);

/// Eight values of any type. Converting them only later keeps many loads in flight.
struct Fetched {
  uint4 words[2] = {};
  Type type;

  /// They are zeros unless `is_inside` and the array is there.
  __device__ Fetched(Array array, int64_t index, bool is_inside) : type(array.type) {
    if (!is_inside || !array.values) return;
    const uint4* first = static_cast<const uint4*>(array.values) + index / 8;
    if (type == Type::fp32) first += index / 8;
    words[0] = first[0];
    if (type == Type::fp32) words[1] = first[1];
  }

  __device__ Eight floats() const {
    return type == Type::fp32   ? as<float>()
           : type == Type::bf16 ? as<__nv_bfloat16>()
                                : as<__half>();
  }

  template <typename Scalar>
  __device__ Eight as() const {
    Pack<Scalar, 8> pack;
    memcpy(&pack, words, sizeof pack);
    return converted<float>(pack);
  }
};

/// Ones where the array is missing.
__device__ Eight factors(const Fetched& fetched, Array array) {
  return array.values ? fetched.floats() : Eight{{1, 1, 1, 1, 1, 1, 1, 1}};
}

__device__ Eight rounded_to(Type type, const Eight& values) {
  return type == Type::fp32   ? values
         : type == Type::bf16 ? converted<float>(converted<__nv_bfloat16>(values))
                              : converted<float>(converted<__half>(values));
}

__global__ void __launch_bounds__(largest_team) row_norm(RowNorm norm, Array output) {
  await_earlier_kernels();
  const int64_t row = int64_t{blockIdx.x} * blockDim.y + threadIdx.y;
  const int column = threadIdx.x * 8;
  const int64_t at = row * norm.width + column;
  const bool is_inside = row < norm.rows && column < norm.width;
  const Fetched stream(norm.stream, at, is_inside), branch(norm.branch, at, is_inside);
  const Fetched scale(norm.scale, column, is_inside), gain(norm.gain, column, is_inside);
  const Fetched bias(norm.bias, column, is_inside);

  Eight values = stream.floats();
  if (norm.branch.values) {
    const Eight added = branch.floats(), scales = factors(scale, norm.scale);
    for (int i = 0; i < 8; ++i) values.at[i] += added[i] * scales[i];
    values = rounded_to(norm.sum.type, values);
    if (is_inside) store_as(norm.sum, at, values);
  }
  float mean = 0;
  if (norm.is_centered) {
    for (int i = 0; i < 8; ++i) mean += values[i];
    mean = across_team(mean, Sum{}) / norm.width;
  }
  float squares = 0;
  for (float& value : values.at) {
    value -= mean;
    squares += value * value;
  }
  squares = across_team(is_inside ? squares : 0, Sum{});
  if (!is_inside) return;
  const float inverse = rsqrtf(squares / norm.width + norm.epsilon);
  if (column == 0) Pack<float, 2>{{mean, inverse}}.store(norm.statistics, 2 * row);
  const Eight gains = factors(gain, norm.gain), biases = bias.floats();
  for (int i = 0; i < 8; ++i) values.at[i] = values[i] * inverse * gains[i] + biases[i];
  store_as(output, at, values);
}

__global__ void __launch_bounds__(largest_team)
    row_norm_backward(RowNorm norm, RowNormGradients gradients) {
  await_earlier_kernels();
  const int column = threadIdx.x * 8;
  const bool has_column = column < norm.width;
  const Fetched gain(norm.gain, column, has_column), scale(norm.scale, column, has_column);
  Eight of_weights[3] = {};
  for (int64_t first = blockIdx.x * blockDim.y; first < norm.rows; first += gridDim.x * blockDim.y) {
    const int64_t row = first + threadIdx.y;
    const int64_t at = row * norm.width + column;
    const bool is_inside = has_column && row < norm.rows;
    const Fetched sum(norm.sum, at, is_inside), of_output(gradients.of_output, at, is_inside);
    const Fetched of_sum(gradients.of_sum, at, is_inside);
    const Fetched branch(norm.branch, at, is_inside && norm.scale.values);
    const auto statistics = Pack<float, 2>::load(norm.statistics, 2 * min(row, norm.rows - 1));
    const float inverse = statistics[1];

    Eight normal = sum.floats(), outer = of_output.floats();
    const Eight gains = factors(gain, norm.gain);
    float sums[2] = {};
    for (int i = 0; i < 8; ++i) {
      normal.at[i] = (normal[i] - statistics[0]) * inverse;
      of_weights[0].at[i] += outer[i] * normal[i];
      of_weights[1].at[i] += outer[i];
      outer.at[i] *= gains[i];
      sums[0] += outer[i];
      sums[1] += outer[i] * normal[i];
    }
    across_team(sums, Sum{});
    if (!is_inside) continue;
    const float shift = norm.is_centered ? sums[0] / norm.width : 0;
    const float stretch = sums[1] / norm.width;
    Eight inner = of_sum.floats();
    for (int i = 0; i < 8; ++i) inner.at[i] += inverse * (outer[i] - shift - normal[i] * stretch);
    if (gradients.of_stream.values) store_as(gradients.of_stream, at, inner);
    if (norm.scale.values) {
      const Eight added = branch.floats(), scales = scale.floats();
      for (int i = 0; i < 8; ++i) {
        of_weights[2].at[i] += inner[i] * added[i];
        inner.at[i] *= scales[i];
      }
    }
    if (gradients.of_branch.values) store_as(gradients.of_branch, at, inner);
  }
#pragma unroll
  for (int weight = 0; weight < 3; ++weight) {
    if (weight >= gradients.weight_rows) return;
    sum_over_teams(of_weights[weight]);
    const int64_t row = blockIdx.x * gradients.weight_rows + weight;
    if (has_column && threadIdx.y == 0)
      of_weights[weight].store(gradients.of_weights, row * norm.width + column);
  }
}

}  // namespace

void launch_row_norm(const RowNorm& norm, Array output) {
  const dim3 teams = teams_of(norm.width / 8);
  launch(row_norm, {blocks_for(norm.rows, teams), teams}, norm, output);
}

int64_t row_norm_backward_blocks(const RowNorm& norm) {
  return std::min<int64_t>(blocks_for(norm.rows, teams_of(norm.width / 8)), 2 * multiprocessors());
}

void launch_row_norm_backward(const RowNorm& norm, const RowNormGradients& gradients) {
  launch(row_norm_backward, {dim3(row_norm_backward_blocks(norm)), teams_of(norm.width / 8)}, norm,
         gradients);
}

}  // namespace reprise::cuda
