// Matrices of integers that stand for floats, and the arithmetic that an engine does on them. It is exact: a result
// that does not fit in 64 bits is an error.
#pragma once

#include <absl/status/statusor.h>

#include <cstdint>
#include <span>
#include <vector>

#include "lazuli/ops/elementwise/unary.h"

namespace lazuli::chess {

/// Each value stands for value / scale.
struct FixedPoint {
  std::vector<int64_t> values;
  double scale = 1;
};

/// An exported matrix, as [rows][columns] whatever its order in the file.
struct FixedPointWeights {
  std::vector<int32_t> values;
  int64_t columns = 0;
  double scale = 1;
};

/// `x` at another scale. The two scales have to be whole numbers, or one a whole multiple of the other.
absl::StatusOr<FixedPoint> rescaled(FixedPoint x, double scale, Rounding rounding);

/// a + sign * b. If their scales differ, the finer one is first divided down, rounding towards zero. Either may be a
/// single value, here and in product_of.
absl::StatusOr<FixedPoint> sum_of(FixedPoint a, FixedPoint b, int sign);
absl::StatusOr<FixedPoint> product_of(const FixedPoint& a, const FixedPoint& b);
/// Joins them at the coarsest of their scales.
absl::StatusOr<FixedPoint> joined(std::vector<FixedPoint> parts);
/// The bounds are floats, and may be infinite.
FixedPoint clamped(FixedPoint x, double low, double high);
FixedPoint part_of(const FixedPoint& x, int64_t begin, int64_t end);

absl::StatusOr<FixedPoint> product_of(const FixedPoint& x, const FixedPointWeights& weights);
/// An index of -1 is absent.
absl::StatusOr<FixedPoint> sum_of_rows(std::span<const int64_t> indices, const FixedPointWeights& table);

}  // namespace lazuli::chess
