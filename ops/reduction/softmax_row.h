#pragma once

#include <limits>

#include "lazuli/device/kernel/scalar.h"
#include "lazuli/ops/reduction/softmax.h"

namespace lazuli {

inline constexpr double kMinusInfinity = -std::numeric_limits<double>::infinity();

/// The terms of a softmax over a row. Operations that are written with it and fused into one kernel share them.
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
  Scalar shift;
  Scalar shifted;
  Scalar total;
};

}  // namespace lazuli
