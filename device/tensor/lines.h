#pragma once

#include "lazuli/device/tensor/shape_rules.h"

namespace lazuli {

/// The lines of elements along one axis of a row-major tensor. Tensors that differ only in the size of that axis number
/// their lines alike.
class Lines {
 public:
  /// `shape` is all numbers.
  Lines(const Shape& shape, int axis)
      : count_(without_axis(shape, axis).elements()), length_(shape[axis]), stride_(dense_strides(shape)[axis]) {}

  int64_t count() const { return count_; }
  int64_t length() const { return length_; }

  /// The position in the tensor of a line's first element. The others follow at stride().
  int64_t start_of(int64_t line) const { return line / stride_ * stride_ * length_ + line % stride_; }
  int64_t stride() const { return stride_; }

 private:
  int64_t count_;
  int64_t length_;
  int64_t stride_;
};

}  // namespace lazuli
