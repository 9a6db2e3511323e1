// A convolution with its channels last. Σ input * filter * output is linear in each of the three tensors, and its
// gradient by any one of them is what one of the three convolution kernels computes. So one DeviceOperation serves as
// the convolution, as a transposed convolution, and as their gradients of every order.
#pragma once

#include <cstdint>
#include <vector>

#include "lazuli/device/device_operation.h"
#include "lazuli/device/kernel/convolution.h"
#include "lazuli/graph/graph.h"
#include "lazuli/ops/shape/windows.h"

namespace lazuli {

/// Computes `result` from the other two tensors, which are its inputs in the order of operand_roles. They have the
/// shapes of convolution_shapes. For ConvolutionRole::kInput there is a third input: an i32 scalar that is 0 only if
/// the whole filter is finite.
class Convolution final : public DeviceOperation {
 public:
  Convolution(ConvolutionRole result, const lz_convolution& geometry);

  ConvolutionRole result() const { return result_; }
  const lz_convolution& geometry() const { return geometry_; }

  absl::StatusOr<TensorType> result_type(Operands inputs) const override;
  void emit(Recorder& recorder, Operands inputs, const Operand& output) const override;

 private:
  ConvolutionRole result_;
  lz_convolution geometry_;
};

/// The geometry of a convolution between tensors of these shapes, with a window for each spatial axis.
lz_convolution convolution_geometry(const ConvolutionTensors<Shape>& shapes, const std::vector<Window>& windows,
                                    int64_t groups);

/// A node for `result`, from the other two of `tensors`.
TensorRef convolve(ConvolutionRole result, const lz_convolution& geometry,
                   const ConvolutionTensors<TensorRef>& tensors);

}  // namespace lazuli
