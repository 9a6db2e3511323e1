// The operations behind `cast`, for the compiler.
#pragma once

#include "lazuli/device/device_operation.h"
#include "lazuli/graph/graph.h"

namespace lazuli {

/// Inputs: x, of another type than `to`.
class Cast final : public DeviceOperation {
 public:
  explicit Cast(DType to) : DeviceOperation("Cast", Attributes{{"", name_of(to)}}), to_(to) {}

  absl::StatusOr<TensorType> result_type(Operands inputs) const override;
  void emit(Recorder& recorder, Operands inputs, const Operand& output) const override;
  bool takes_narrow_operands() const override { return true; }

 private:
  DType to_;
};

/// The values that `x` has once it is stored in the type `narrow`, whose wide type x has and keeps. The gradient passes
/// unchanged, and so is not rounded.
TensorRef as_if_stored_in(DType narrow, const TensorRef& x);

/// Indices of any integer type as i32. One that does not fit becomes the nearest that does, and so stays out of range.
TensorRef as_indices(const TensorRef& x);

}  // namespace lazuli
