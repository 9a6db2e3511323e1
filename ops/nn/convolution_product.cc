#include "lazuli/ops/nn/convolution_product.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "lazuli/base/status.h"
#include "lazuli/device/tensor/shape_rules.h"
#include "lazuli/graph/graph_data.h"
#include "lazuli/ops/elementwise/formulas.h"
#include "lazuli/ops/nn/convolution_loops.h"
#include "lazuli/ops/nn/transposed_convolution.h"
#include "lazuli/ops/reduction/reduce.h"
#include "lazuli/ops/shape/border.h"
#include "lazuli/ops/shape/reshape.h"

namespace lazuli {
namespace {

/// The features or the filters: each window of the padded image meets each tap.
void record_over_windows(Recorder& recorder, ConvolutionParts parts, ConvolutionPart output,
                         const ConvolutionGeometry& geometry) {
  Border border(parts[kImage].shape().rank());
  std::vector<ConvolutionWalk> walks;
  for (const Window& window : geometry.windows) {
    const int axis = 1 + static_cast<int>(walks.size());
    border.before[axis] = border.after[axis] = window.padding;
    walks.push_back({parts[kFeatures].shape()[axis], {window.stride, 0, 1}, window.size, {window.dilation, 1, 0}, {}});
  }
  parts[kImage] = with_border(recorder, parts[kImage], border, 0);
  ConvolutionLoops(parts, geometry.groups, walks).record(recorder, output);
}

/// The padded copy must be a tensor, and each phase is a kernel of its own. It allocates nothing, as a step may call
/// it.
absl::Status check_extent(const ConvolutionGeometry& geometry, ConvolutionPart output) {
  constexpr int64_t kMaxPhases = 4096;
  Shape padded = geometry.shapes[output == kImage ? kFeatures : kImage];
  int64_t phases = 1;
  for (int axis = 1; axis <= std::ssize(geometry.windows); ++axis) {
    const Window& window = geometry.windows[axis - 1];
    padded = with_size(padded, axis,
                       padded[axis] + 2 * (output == kImage ? window.span() / window.stride + 1 : window.padding));
    phases *= std::min(window.size, window.stride);
  }
  if (output == kImage && phases > kMaxPhases) {
    return invalid("transposed, its kernel and stride make %d phases, and the limit is %d", phases, kMaxPhases);
  }
  return within("with its padding", check_shape(padded));
}

/// An i32 scalar. One sum tells: if it overflows although the filters are finite, that only costs time.
TensorRef may_not_be_finite(const TensorRef& filters) {
  const TensorRef total = sum(reshape(filters, {filters.shape().elements()}), {0});
  return add_detached("IsNotFinite", {}, DType::kI32, {total},
                      [](const Point& point) { return (abs(point[0]) < INFINITY) ^ 1; });
}

std::string settings_of(const ConvolutionGeometry& geometry, ConvolutionPart output) {
  constexpr std::array kNames = {"image", "filters", "features"};
  std::string text =
      formatted("%s %s, groups=%d", kNames[output], geometry.shapes[output].to_string(), geometry.groups);
  for (const Window& window : geometry.windows) text += ", " + window.to_string();
  return text;
}

}  // namespace

Convolution::Convolution(ConvolutionGeometry geometry, ConvolutionPart output)
    : DeviceOperation("Convolution", settings_of(geometry, output)), geometry_(std::move(geometry)), output_(output) {}

absl::StatusOr<TensorType> Convolution::result_type(Operands inputs) const {
  LZ_RETURN_IF_ERROR(output_ == kImage ? expect(inputs, {kAnyFloat, kAnyFloat, DType::kI32})
                                       : expect(inputs, {kAnyFloat, kAnyFloat}));
  for (int i = 0; i < 2; ++i)
    LZ_RETURN_IF_ERROR(expect_shape("an input", inputs[i], geometry_.shapes[inputs_for(output_)[i]]));
  LZ_RETURN_IF_ERROR(check_extent(geometry_, output_));
  return TensorType{inputs[0].type.dtype, geometry_.shapes[output_]};
}

void Convolution::emit(Recorder& recorder, Operands inputs, const Operand& output) const {
  ConvolutionParts parts;
  parts[output_] = output;
  for (int i = 0; i < 2; ++i) parts[inputs_for(output_)[i]] = inputs[i];
  if (output_ == kImage) return record_transposed_convolution(recorder, parts, geometry_, inputs[2]);
  record_over_windows(recorder, parts, output_, geometry_);
}

TensorRef convolve(const ConvolutionGeometry& geometry, ConvolutionPart output, const std::array<TensorRef, 3>& parts) {
  const std::array inputs = inputs_for(output);
  std::vector<Arg> arguments = {parts[inputs[0]], parts[inputs[1]]};
  if (output == kImage) arguments.emplace_back(may_not_be_finite(parts[kFilters]));
  return add_builtin(std::make_shared<Convolution>(geometry, output), arguments, [=](const Backward& backward) {
    std::array<TensorRef, 3> turned;
    turned[output] = backward.gradient;
    turned[inputs[1 - backward.which]] = backward.inputs[1 - backward.which];
    return convolve(geometry, inputs[backward.which], turned);
  });
}

}  // namespace lazuli
