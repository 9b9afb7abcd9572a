#pragma once

#include <cstring>

#include "cuda/kernel_tools.cuh"

/// Values of 16 bits that stay in pairs, which takes half the registers and conversions.
namespace reprise::cuda {

template <typename Scalar>
__device__ uint32_t rounded_pair(float first, float second) {
  uint32_t bits;
  if constexpr (std::is_same_v<Scalar, __half>) {
    const __half2 pair = __floats2half2_rn(first, second);
    memcpy(&bits, &pair, sizeof bits);
  } else {
    const __nv_bfloat162 pair = __floats2bfloat162_rn(first, second);
    memcpy(&bits, &pair, sizeof bits);
  }
  return bits;
}

template <typename Scalar>
__device__ float half_of(uint32_t pair, int index) {
  if constexpr (std::is_same_v<Scalar, __half>) {
    Pack<Scalar, 2> halves;
    memcpy(&halves, &pair, sizeof pair);
    return halves[index];
  } else {
    return __uint_as_float(index == 0 ? pair << 16 : pair & 0xFFFF0000U);
  }
}

/// A pack that stays in whole words until it is read, so that nothing waits for its load earlier.
template <typename P>
struct Fetched {
  using Scalar = std::decay_t<decltype(P::at[0])>;
  static constexpr bool has_pairs = sizeof(Scalar) == 2 && P::size > 1;
  using Word = std::conditional_t<sizeof(P) % 16 == 0, uint4, P>;
  static constexpr int count = sizeof(P) / sizeof(Word);
  Word words[count] = {};

  Fetched() = default;
  /// Zeros unless `is_present`.
  __device__ Fetched(const void* values, int64_t index, bool is_present) {
    const auto* first = static_cast<const Scalar*>(values) + index;
    for (int word = 0; word < count && is_present; ++word)
      words[word] = reinterpret_cast<const Word*>(first)[word];
  }
  __device__ explicit Fetched(const Pack<float, P::size>& values) {
    if constexpr (has_pairs) {
      uint32_t pairs[P::size / 2];
      for (int i = 0; i < P::size / 2; ++i)
        pairs[i] = rounded_pair<Scalar>(values[2 * i], values[2 * i + 1]);
      memcpy(words, pairs, sizeof words);
    } else {
      const P pack = converted<Scalar>(values);
      memcpy(words, &pack, sizeof words);
    }
  }

  /// For values that are not read again soon. They leave the cache first, so that it keeps what the
  /// next kernel reads.
  __device__ static Fetched in_passing(const void* values, int64_t index) {
    if constexpr (sizeof(P) == sizeof(uint4)) {
      Fetched fetched;
      fetched.words[0] =
          __ldcs(reinterpret_cast<const uint4*>(static_cast<const Scalar*>(values) + index));
      return fetched;
    } else {
      return {values, index, true};
    }
  }

  __device__ void store(void* values, int64_t index) const {
    for (int word = 0; word < count; ++word)
      reinterpret_cast<Word*>(static_cast<Scalar*>(values) + index)[word] = words[word];
  }
  __device__ float operator[](int index) const {
    std::conditional_t<has_pairs, uint32_t[(P::size + 1) / 2], P> parts;
    memcpy(&parts, words, sizeof parts);
    if constexpr (has_pairs) {
      return half_of<Scalar>(parts[index / 2], index % 2);
    } else {
      return parts[index];
    }
  }
};

/// Adds `count` packs of `values` in order, with many loads in flight.
template <typename P, typename IndexOf>
__device__ void add_packs(Pack<float, P::size>& sums, const void* values, int count,
                          IndexOf index_of) {
  constexpr int at_once = 8;
  for (int first = 0; first < count; first += at_once) {
    Fetched<P> packs[at_once];
#pragma unroll
    for (int turn = 0; turn < at_once; ++turn) {
      if (first + turn < count) packs[turn] = {values, index_of(first + turn), true};
    }
#pragma unroll
    for (const Fetched<P>& pack : packs) {
      for (int i = 0; i < P::size; ++i) sums.at[i] += pack[i];
    }
  }
}

}  // namespace reprise::cuda
