// How a kernel's loops walk a tensor.
#pragma once

#include <cstdint>

#include "lazuli/device/device_operation.h"
#include "lazuli/device/plugin.h"

namespace lazuli {

/// In place of a tensor: the view reads the i32 position that it has reached.
inline constexpr int kPositions = LZ_POSITIONS;

/// At a point of the domain, the element at `offset` plus each coordinate times its stride. It has to lie within the
/// tensor. The batch is always the first axis, so a view is the same at every batch size.
struct View {
  int tensor = kPositions;
  DType dtype = DType::kI32;
  int64_t offset = 0;
  Sizes strides;
  /// For an output: add to the tensor instead of overwriting it.
  bool accumulate = false;

  bool operator==(const View& other) const = default;
};

/// With a stride, in elements, for each axis of the domain.
View strided_view(const Operand& operand, Sizes strides, int64_t offset = 0);
/// `operand` over its own shape, from `offset`.
View dense_view(const Operand& operand, int64_t offset = 0);
/// `operand` over a domain that its shape broadcasts to.
View broadcast_view(const Operand& operand, const Shape& domain);

}  // namespace lazuli
