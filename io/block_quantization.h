// Rounding a matrix to i8, with a scale for each block of kScaledBlock elements of a row.
#pragma once

#include <absl/status/statusor.h>

#include "lazuli/device/tensor/array.h"

namespace lazuli {

struct QuantizedBlocks {
  /// [rows, blocks * kScaledBlock]. Zeros complete the last block of each row.
  Array steps;
  /// f32 [rows, blocks].
  Array scales;
};

/// `values` are f32. Their first axis gives the rows, or with `transposes` their second and last. The largest magnitude
/// of each block becomes 127. It is an error if a value is not finite.
absl::StatusOr<QuantizedBlocks> quantize_blocks(const Array& values, bool transposes);

}  // namespace lazuli
