#pragma once

#include <bit>
#include <cstdint>

namespace reprise::data {

/// Random bits that depend on nothing but the two numbers.
constexpr uint64_t mix(uint64_t seed, uint64_t number) {
  uint64_t bits = seed * 0x9E3779B97F4A7C15 + number + 0x632BE59BD9B4E019;
  bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9;
  bits = (bits ^ bits >> 27) * 0x94D049BB133111EB;
  return bits ^ bits >> 31;
}

/// Draws that are the same with every standard library.
class Random {
 public:
  explicit Random(uint64_t seed) : seed_(seed) {}
  uint64_t below(uint64_t count) { return mix(seed_, draws_++) % count; }
  double between(double low, double high) {
    return low + (high - low) * static_cast<double>(mix(seed_, draws_++) >> 11) * 0x1p-53;
  }

 private:
  uint64_t seed_;
  uint64_t draws_ = 0;
};

/// Item `index` of a seeded permutation of 0 to `count` - 1. It keeps no state, so a run resumes
/// anywhere at once: a Feistel network, applied until the result is in range.
constexpr uint64_t shuffled(uint64_t index, uint64_t count, uint64_t seed) {
  const int half = static_cast<int>(std::bit_width(count) + 1) / 2;
  const uint64_t mask = (uint64_t{1} << half) - 1;
  do {
    for (uint64_t round = 0; round < 4; ++round) {
      const uint64_t low = index & mask;
      index = low << half | ((index >> half ^ mix(mix(seed, round), low)) & mask);
    }
  } while (index >= count);
  return index;
}

}  // namespace reprise::data
