#include "lazuli/base/random.h"

#include <xxhash.h>

#include <cmath>
#include <numbers>

namespace lazuli {

Random::Random(uint64_t seed, std::string_view key) : state_(XXH3_64bits_withSeed(key.data(), key.size(), seed)) {}

uint64_t Random::bits() {
  // SplitMix64.
  uint64_t mixed = state_ += 0x9E3779B97F4A7C15;
  mixed = (mixed ^ (mixed >> 30)) * 0xBF58476D1CE4E5B9;
  mixed = (mixed ^ (mixed >> 27)) * 0x94D049BB133111EB;
  return mixed ^ (mixed >> 31);
}

double Random::uniform() { return static_cast<double>(bits() >> 11) * 0x1p-53; }

double Random::normal() {
  // Box and Muller's method.
  const double radius = std::sqrt(-2 * std::log(1 - uniform()));
  return radius * std::cos(2 * std::numbers::pi * uniform());
}

}  // namespace lazuli
