// A thread holds eight channels of a row.

#include "cuda/row_norm.h"
#include "cuda/rows.cuh"

namespace reprise::cuda {
namespace {

using Eight = Pack<float, 8>;

static_assert(widest_norm == largest_team * Eight::size);

/// Known when compiling, since these kernels are so short that fetching their code counts.
template <typename BranchType, typename StreamType, typename OutputType, bool IsCentered>
struct NormForm {
  using Branch = BranchType;
  using Stream = StreamType;
  using Output = OutputType;
  using Weight = std::conditional_t<IsCentered, float, Stream>;
  static constexpr bool is_centered = IsCentered;
};

template <typename Scalar>
using FetchedEight = Fetched<Pack<Scalar, 8>>;

template <typename Scalar>
__device__ void store(void* values, int64_t index, const Eight& eight) {
  FetchedEight<Scalar>(eight).store(values, index);
}

template <typename Form>
__global__ void __launch_bounds__(largest_team) row_norm(RowNorm norm, void* output) {
  const int64_t row = int64_t{blockIdx.x} * blockDim.y + threadIdx.y;
  const int column = threadIdx.x * 8;
  const int64_t at = row * norm.width + column;
  const bool is_inside = row < norm.rows && column < norm.width;
  const bool has_scale = Form::is_centered && norm.scale;
  await_earlier_kernels();
  const FetchedEight<typename Form::Stream> stream(norm.stream.values, at, is_inside);
  const FetchedEight<typename Form::Branch> branch(norm.branch.values, at,
                                                   is_inside && norm.branch.values);
  const FetchedEight<typename Form::Weight> gain(norm.gain, column, is_inside && norm.gain);
  const FetchedEight<float> scale(norm.scale, column, is_inside && has_scale);
  const FetchedEight<float> bias(norm.bias, column, is_inside && Form::is_centered && norm.bias);

  Eight values;
  for (int i = 0; i < 8; ++i) values.at[i] = stream[i] + branch[i] * (has_scale ? scale[i] : 1);
  const FetchedEight<typename Form::Stream> sum(values);
  if (is_inside && norm.branch.values) sum.store(norm.sum, at);
  for (int i = 0; i < 8; ++i) values.at[i] = sum[i];
  float mean = 0;
  if constexpr (Form::is_centered) {
    for (const float value : values.at) mean += value;
    mean = __fdividef(across_team(mean, Sum{}), norm.width);
  }
  float squares = 0;
  for (float& value : values.at) {
    value -= mean;
    squares += value * value;
  }
  squares = across_team(is_inside ? squares : 0, Sum{});
  if (!is_inside) return;
  const float inverse = rsqrtf(__fdividef(squares, norm.width) + norm.epsilon);
  if (column == 0) Pack<float, 2>{{mean, inverse}}.store(norm.statistics, 2 * row);
  for (int i = 0; i < 8; ++i)
    values.at[i] = values[i] * inverse * (norm.gain ? gain[i] : 1) + bias[i];
  store<typename Form::Output>(output, at, values);
}

template <typename Form>
__global__ void __launch_bounds__(largest_team)
    row_norm_backward(RowNorm norm, RowNormGradients gradients) {
  const int column = threadIdx.x * 8;
  const bool has_column = column < norm.width;
  const bool has_scale = Form::is_centered && norm.scale;
  await_earlier_kernels();
  const FetchedEight<typename Form::Weight> gain(norm.gain, column, has_column && norm.gain);
  const FetchedEight<float> scale(norm.scale, column, has_column && has_scale);
  Eight of_weights[3] = {};
#pragma unroll 1
  for (int64_t first = blockIdx.x * blockDim.y; first < norm.rows;
       first += gridDim.x * blockDim.y) {
    const int64_t row = first + threadIdx.y;
    const int64_t at = row * norm.width + column;
    const bool is_inside = has_column && row < norm.rows;
    const FetchedEight<typename Form::Stream> sum(norm.sum, at, is_inside);
    const FetchedEight<typename Form::Stream> of_sum(gradients.of_sum, at,
                                                     is_inside && gradients.of_sum);
    const FetchedEight<typename Form::Output> of_output(gradients.of_output, at,
                                                        is_inside && gradients.of_output);
    const FetchedEight<typename Form::Branch> branch(norm.branch.values, at,
                                                     is_inside && has_scale);
    const auto statistics = Pack<float, 2>::load(norm.statistics, 2 * min(row, norm.rows - 1));
    const float mean = statistics[0], inverse = statistics[1];
    // The sums are from the forward pass, and have long left the cache.
    if (const int64_t next = row + gridDim.x * blockDim.y; has_column && next < norm.rows)
      prefetch(static_cast<const typename Form::Stream*>(norm.sum) + next * norm.width + column);

    Eight normal, inner;
    float sums[2] = {};
    for (int i = 0; i < 8; ++i) {
      normal.at[i] = (sum[i] - mean) * inverse;
      of_weights[0].at[i] += of_output[i] * normal[i];
      of_weights[1].at[i] += of_output[i];
      inner.at[i] = of_output[i] * (norm.gain ? gain[i] : 1);
      sums[0] += Form::is_centered ? inner[i] : 0;
      sums[1] += inner[i] * normal[i];
    }
    across_team(sums, Sum{});
    if (!is_inside) continue;
    for (float& total : sums) total = __fdividef(total, norm.width);
    for (int i = 0; i < 8; ++i)
      inner.at[i] = of_sum[i] + inverse * (inner[i] - sums[0] - normal[i] * sums[1]);
    if (gradients.of_stream) store<typename Form::Stream>(gradients.of_stream, at, inner);
    for (int i = 0; i < 8 && has_scale; ++i) {
      of_weights[2].at[i] += inner[i] * branch[i];
      inner.at[i] *= scale[i];
    }
    if (gradients.of_branch) store<typename Form::Branch>(gradients.of_branch, at, inner);
  }
#pragma unroll
  for (int weight = 0; weight < (Form::is_centered ? 3 : 1); ++weight) {
    if (weight >= gradients.weight_rows) return;
    sum_over_teams(of_weights[weight]);
    const int64_t row = blockIdx.x * gradients.weight_rows + weight;
    if (has_column && threadIdx.y == 0)
      of_weights[weight].store(gradients.of_weights, row * norm.width + column);
  }
}

template <typename Use>
void with_form(const RowNorm& norm, Use use) {
  with_scalar(norm.branch.type, [&](auto scalar) {
    using Own = decltype(scalar);
    const auto with_output = [&](auto stream) {
      norm.output_type == Type::fp32 ? use(NormForm<Own, decltype(stream), float, true>{})
                                     : use(NormForm<Own, decltype(stream), Own, true>{});
    };
    if (!norm.is_centered) return use(NormForm<Own, Own, Own, false>{});
    norm.stream.type == Type::fp32 ? with_output(float{}) : with_output(scalar);
  });
}

}  // namespace

void launch_row_norm(const RowNorm& norm, void* output) {
  const dim3 teams = teams_of(norm.width / 8);
  with_form(norm, [&](auto form) {
    launch(row_norm<decltype(form)>, {blocks_for(norm.rows, teams), teams}, norm, output);
  });
}

int64_t row_norm_backward_blocks(const RowNorm& norm) {
  return std::min<int64_t>(blocks_for(norm.rows, teams_of(norm.width / 8)),
                           (norm.is_centered ? 2 : 4) * multiprocessors());
}

void launch_row_norm_backward(const RowNorm& norm, const RowNormGradients& gradients) {
  const Grid grid{dim3(row_norm_backward_blocks(norm)), teams_of(norm.width / 8)};
  with_form(norm,
            [&](auto form) { launch(row_norm_backward<decltype(form)>, grid, norm, gradients); });
}

}  // namespace reprise::cuda
