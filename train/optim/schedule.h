// How the rate changes over a run.
#pragma once

#include <absl/status/statusor.h>

#include <array>
#include <cstdint>
#include <optional>

namespace lazuli {

struct Schedule {
  enum class Kind : uint8_t {
    kConstant,
    kStep,  ///< The rate is multiplied by `factor` after every `steps` steps.
    // These three go from the rate at step 1 to `final_rate` after `steps` steps, by default the run's, and stay there.
    kLinear,
    kCosine,
    kExponential,
  };
  /// Internal: the kinds as flags and checkpoints spell them.
  static constexpr std::array<const char*, 5> kNames = {"constant", "step", "linear", "cosine", "exponential"};

  Kind kind = Kind::kConstant;
  /// During this many first steps, the rate is multiplied by step / warmup.
  int64_t warmup = 0;
  double final_rate = 0;
  std::optional<int64_t> steps;
  double factor = 0.1;

  /// The rate at `step`, which counts from 1, in a run of `total_steps` whose optimiser has `rate`.
  absl::StatusOr<double> rate_at(double rate, int64_t step, int64_t total_steps) const;
};

}  // namespace lazuli
