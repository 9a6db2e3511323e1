// One axis after the other: each new row is an old one, or a blend of two.
#include "lazuli/ops/nn/resize.h"

#include "lazuli/base/status.h"
#include "lazuli/device/tensor/shape_rules.h"
#include "lazuli/ops/elementwise/formulas.h"
#include "lazuli/ops/ops.h"
#include "lazuli/ops/shape/channels_last.h"
#include "lazuli/ops/shape/windows.h"

namespace lazuli {
namespace {

struct Resizing {
  Sizes size;
  ResizeMode mode;
  bool align_corners;

  absl::StatusOr<TensorType> result_type(Operands inputs) const {
    LZ_RETURN_IF_ERROR(expect(inputs, {kAnyFloat}));
    LZ_RETURN_IF_ERROR(check_per_axis("size", size, 2, 1));
    const auto& [dtype, x] = inputs[0].type;
    if (x.rank() != 4) return invalid("x must be [batch, channels, height, width], not %s", x.to_string());
    LZ_RETURN_IF_ERROR(check_per_axis("the height and width of x", {x[2], x[3]}, 2, 1));
    if (align_corners && mode == ResizeMode::kNearest) return invalid("align_corners is for bilinear resizing");
    return TensorType{dtype, {x[0], x[1], size[0], size[1]}};
  }

  /// Where each of `to` new rows lies among `from` old ones.
  TensorRef sources(const Graph& graph, DType dtype, double from, double to) const {
    const TensorRef rows = cast(positions(graph, {static_cast<int64_t>(to)}), dtype);
    if (mode == ResizeMode::kNearest) return rows * (from / to);
    if (align_corners) return rows * (to > 1 ? (from - 1) / (to - 1) : 0);
    return maximum((rows + 0.5) * (from / to) - 0.5, 0);
  }

  TensorRef along(const TensorRef& x, int axis, int64_t to) const {
    if (!x.valid() || x.shape()[axis] == to) return x;
    const auto from = static_cast<double>(x.shape()[axis]);
    const auto row_at = [&](const TensorRef& place) { return truncated(minimum(place, from - 1)); };
    // PyTorch finds the nearest row in f32, whatever the image's type.
    const TensorRef place = sources(x.graph(), mode == ResizeMode::kNearest ? DType::kF32 : x.dtype(), from, to);
    const TensorRef row = row_at(place);
    TensorRef first = index_select(x, row, axis);
    if (mode == ResizeMode::kNearest) return first;
    const TensorRef floor = cast(row, x.dtype());
    const TensorRef share = reshape(place - floor, with_size(Shape(Sizes(4, 1)), axis, to));
    return first * (1 - share) + index_select(x, row_at(floor + 1), axis) * share;
  }

  TensorRef rewrite(const Rewrite& in) const {
    const AsItLies x(in[0]);
    return x.restore(along(along(x.tensor(), x.axis(3), size[1]), x.axis(2), size[0]));
  }
};

}  // namespace

TensorRef resize(const Arg& x, const PerAxis& size, ResizeMode mode, bool align_corners) {
  const Resizing resizing = {size.for_axes(2), mode, align_corners};
  const Attributes attributes = {
      {"size", resizing.size}, {"mode", kResizeModeNames[static_cast<size_t>(mode)]}, {"align_corners", align_corners}};
  return add_composite("resize", attributes, {x}, std::bind_front(&Resizing::result_type, resizing),
                       std::bind_front(&Resizing::rewrite, resizing));
}

}  // namespace lazuli
