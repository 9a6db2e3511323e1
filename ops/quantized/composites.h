// The operations on quantised tensors that the compiler recognises or adds.
#pragma once

#include "lazuli/graph/composite.h"

namespace lazuli {

/// Inputs: q, scale, zero point.
class Dequantize final : public Composite {
 public:
  absl::StatusOr<TensorType> result_type(Operands inputs) const override;
  TensorRef decompose(const Decomposition& node) const override;
};

/// Inputs: q, scales.
class DequantizeBlocks final : public Composite {
 public:
  absl::StatusOr<TensorType> result_type(Operands inputs) const override;
  TensorRef decompose(const Decomposition& node) const override;
};

/// matmul(x, transpose(dequantize_blocks(q, scales))), for a back end that has that kernel. x and the scales are f32.
/// It has no gradient.
TensorRef block_scaled_matmul(const TensorRef& x, const TensorRef& q, const TensorRef& scales);

}  // namespace lazuli
