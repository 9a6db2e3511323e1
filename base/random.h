#pragma once

#include <cstdint>
#include <string_view>

namespace lazuli {

/// A stream of random numbers that is the same with every standard library, unlike those of <random>'s distributions.
class Random {
 public:
  /// Each `key` gives a stream of its own.
  Random(uint64_t seed, std::string_view key);

  uint64_t bits();
  /// In [0, 1).
  double uniform();
  /// With mean 0 and deviation 1.
  double normal();
  /// In [0, bound).
  int64_t below(int64_t bound) { return static_cast<int64_t>(bits() % static_cast<uint64_t>(bound)); }

 private:
  uint64_t state_;
};

}  // namespace lazuli
