// An image is resized along its width and then along its height. Along one axis, each new row is a copy of an old row
// or a linear blend of two, so resizing is made of index_select and elementwise operations.
#include "lazuli/ops/nn/resize.h"

#include "lazuli/base/status.h"
#include "lazuli/device/tensor/shape_rules.h"
#include "lazuli/ops/elementwise/binary.h"
#include "lazuli/ops/elementwise/cast.h"
#include "lazuli/ops/elementwise/formulas.h"
#include "lazuli/ops/indexing/gather.h"
#include "lazuli/ops/shape/positions.h"
#include "lazuli/ops/shape/reshape.h"
#include "lazuli/ops/shape/windows.h"

namespace lazuli {
namespace {

class Resizing final : public Composite {
 public:
  Resizing(Sizes size, ResizeMode mode, bool align_corners)
      : size_(std::move(size)), mode_(mode), align_corners_(align_corners) {}

  Attributes attributes() const {
    return {{"size", size_}, {"mode", kResizeModeNames[static_cast<size_t>(mode_)]}, {"align_corners", align_corners_}};
  }

  absl::StatusOr<TensorType> result_type(Operands inputs) const override {
    LZ_RETURN_IF_ERROR(expect(inputs, {kAnyFloat}));
    LZ_RETURN_IF_ERROR(check_sizes_per_axis("size", size_, 2, 1));
    const auto& [dtype, x] = inputs[0].type;
    if (x.rank() != 4) return invalid("x must be [batch, channels, height, width], not %s", x.to_string());
    LZ_RETURN_IF_ERROR(check_sizes_per_axis("the height and width of x", {x[2], x[3]}, 2, 1));
    if (align_corners_ && mode_ == ResizeMode::kNearest) return invalid("align_corners is for bilinear resizing");
    return TensorType{dtype, {x[0], x[1], size_[0], size_[1]}};
  }

  TensorRef decompose(const Decomposition& node) const override {
    const TensorRef with_new_width = resize_axis(node[0], /*axis=*/3, size_[1]);
    return resize_axis(with_new_width, /*axis=*/2, size_[0]);
  }

 private:
  /// For each of `to` new rows, its fractional coordinate among `from` old rows. The formulas are PyTorch's.
  TensorRef source_coordinates(const Graph& graph, DType dtype, double from, double to) const {
    const TensorRef rows = cast(positions(graph, {static_cast<int64_t>(to)}), dtype);
    if (mode_ == ResizeMode::kNearest) return rows * (from / to);
    if (align_corners_) return rows * (to > 1 ? (from - 1) / (to - 1) : 0);

    // The centre of row i lies at i + 0.5.
    return maximum((rows + 0.5) * (from / to) - 0.5, 0);
  }

  TensorRef resize_axis(const TensorRef& x, int axis, int64_t to) const {
    if (!x.valid() || x.shape()[axis] == to) return x;
    const auto from = static_cast<double>(x.shape()[axis]);
    const auto row_at = [&](const TensorRef& coordinate) { return truncated(minimum(coordinate, from - 1)); };

    // PyTorch finds the nearest row in f32, whatever the image's type.
    const DType coordinate_type = mode_ == ResizeMode::kNearest ? DType::kF32 : x.dtype();
    const TensorRef coordinate = source_coordinates(x.graph(), coordinate_type, from, to);
    const TensorRef row = row_at(coordinate);
    TensorRef first = index_select(x, row, axis);
    if (mode_ == ResizeMode::kNearest) return first;

    // Interpolate between that row and the next, by the fractional part of the coordinate.
    const TensorRef floor = cast(row, x.dtype());
    const TensorRef fraction = reshape(coordinate - floor, with_size({1, 1, 1, 1}, axis, to));
    const TensorRef second = index_select(x, row_at(floor + 1), axis);
    return first * (1 - fraction) + second * fraction;
  }

  Sizes size_;
  ResizeMode mode_;
  bool align_corners_;
};

}  // namespace

TensorRef resize(const Arg& x, const PerAxis& size, ResizeMode mode, bool align_corners) {
  const auto resizing = std::make_shared<Resizing>(size.for_axes(2), mode, align_corners);
  return add_composite("resize", resizing->attributes(), resizing, {x});
}

}  // namespace lazuli
