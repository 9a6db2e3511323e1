#pragma once

#include <limits>

#include "lazuli/device/kernel/scalar.h"
#include "lazuli/ops/reduction/softmax.h"

namespace lazuli {

inline constexpr double kMinusInfinity = -std::numeric_limits<double>::infinity();

/// The terms of a numerically stable softmax over a row: p = exp(x - max) / sum(exp(x - max)). If several operations
/// are written with this and fused into one kernel, they compute these terms once.
struct SoftmaxRow {
  explicit SoftmaxRow(Scalar x, EmptyRow empty_row = EmptyRow::kZeros)
      : is_empty(equal(row_max(x), kMinusInfinity)),
        shift(empty_row == EmptyRow::kNan ? row_max(x) : where(is_empty, 0, row_max(x))),
        shifted(x - shift),
        total(where(is_empty, 1, row_sum(exp(shifted)))) {}

  /// `scale` times the probability, for a `scale` that is the same all along the row.
  Scalar probability(Scalar scale = 1) const { return exp(shifted) * (scale / total); }
  Scalar log_probability() const { return shifted - log(total); }

  Scalar is_empty;  ///< Whether the whole row is -inf.
  Scalar shift;     ///< The row's maximum. With EmptyRow::kZeros it is 0 for an empty row, which avoids -inf - -inf.
  Scalar shifted;   ///< x - shift.
  Scalar total;     ///< The sum of exp(shifted), or 1 for an empty row.
};

}  // namespace lazuli
