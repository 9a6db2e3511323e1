// A convolution with its channels last. It is linear in each of the image, the filters and the features, and one
// DeviceOperation gives any of these from the other two: so that is its gradients too, and a transposed convolution.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "lazuli/device/device_operation.h"
#include "lazuli/graph/graph.h"
#include "lazuli/ops/shape/windows.h"

namespace lazuli {

enum ConvolutionPart : uint8_t {
  kImage,     ///< [n, positions..., channels]
  kFilters,   ///< [taps..., channels / groups, features]
  kFeatures,  ///< [n, windows..., features]
};

struct ConvolutionGeometry {
  std::array<Shape, 3> shapes;  ///< By ConvolutionPart.
  std::vector<Window> windows;
  int64_t groups = 1;
};

/// The two parts that give `output`, in their order.
inline std::array<ConvolutionPart, 2> inputs_for(ConvolutionPart output) {
  return {output == kImage ? kFilters : kImage, output == kFeatures ? kFilters : kFeatures};
}

/// Inputs: the two parts other than `output`, in their order. The image takes a third: an i32 scalar that is 0 only
/// if all filters are finite.
class Convolution final : public DeviceOperation {
 public:
  Convolution(ConvolutionGeometry geometry, ConvolutionPart output);
  absl::StatusOr<TensorType> result_type(Operands inputs) const override;
  void emit(Recorder& recorder, Operands inputs, const Operand& output) const override;

 private:
  ConvolutionGeometry geometry_;
  ConvolutionPart output_;
};

/// A node for the part `output`, from the other two of `parts`.
TensorRef convolve(const ConvolutionGeometry& geometry, ConvolutionPart output, const std::array<TensorRef, 3>& parts);

}  // namespace lazuli
