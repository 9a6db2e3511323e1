#include "lazuli/ops/indexing/pad.h"

#include "lazuli/base/status.h"
#include "lazuli/device/kernel/arithmetic.h"
#include "lazuli/device/tensor/shape_rules.h"
#include "lazuli/ops/elementwise/formulas.h"
#include "lazuli/ops/indexing/gather.h"
#include "lazuli/ops/shape/border.h"
#include "lazuli/ops/shape/channels_last.h"
#include "lazuli/ops/shape/windows.h"

namespace lazuli {
namespace {

/// The element that stands at `place`, which counts from the start of an axis of `size` and may lie outside it.
Scalar source_of(Scalar place, double size, PadMode mode) {
  const double last = size - 1;
  if (mode == PadMode::kReplicate) return min(max(place, 0), last);
  if (mode == PadMode::kCircular) return where(place < 0, place + size, where(place > last, place - size, place));
  return where(place < 0, 0 - place, where(place > last, last - (place - last), place));
}

struct Padding {
  Sizes widths;
  PadMode mode;
  double value;

  const char* mode_name() const { return kPadModeNames[static_cast<size_t>(mode)]; }

  absl::Status check_width(int64_t width, const Shape& x, int axis) const {
    if (width == 0) return absl::OkStatus();
    LZ_RETURN_IF_ERROR(resolve_fixed_axis(axis, x).status());
    if (mode == PadMode::kConstant) return absl::OkStatus();
    if (x[axis] > INT32_MAX / 2) return invalid("axis %d of %s has more than 2^30 elements", axis, x.to_string());
    if (mode == PadMode::kReplicate || width <= x[axis] - (mode == PadMode::kReflect ? 1 : 0)) return absl::OkStatus();
    return invalid("%s padding of %d is too wide for the %d elements along axis %d of %s", mode_name(), width, x[axis],
                   axis, x.to_string());
  }

  absl::StatusOr<TensorType> result_type(Operands inputs) const {
    auto [dtype, shape] = inputs[0].type;
    const int count = static_cast<int>(widths.size());
    if (count % 2 != 0 || count > 2 * shape.rank()) {
      return invalid("padding has %d numbers, but needs two for each of the last axes of %s", count, shape.to_string());
    }
    LZ_RETURN_IF_ERROR(check_per_axis("padding", widths, count, 0));
    if (mode != PadMode::kConstant && value != 0) return invalid("%s padding takes no value", mode_name());
    if (!is_float(dtype) && converted(value, dtype) != value) return invalid("the value %g cannot be an i32", value);
    for (int i = 0; i < count; ++i) {
      const int axis = shape.rank() - 1 - i / 2;
      LZ_RETURN_IF_ERROR(check_width(widths[i], inputs[0].shape(), axis));
      shape = with_size(shape, axis, shape[axis] + widths[i]);
    }
    return TensorType{dtype, shape};
  }

  TensorRef extended(const TensorRef& x, int axis, int64_t before, int64_t after) const {
    if (before + after == 0 || !x.valid()) return x;
    const int64_t size = x.shape()[axis];
    const TensorRef sources = add_detached(
        "PadSources", formatted("%s, before=%d, size=%d", mode_name(), before, size), DType::kI32,
        {positions(x.graph(), {before + size + after})},
        [before, size, how = mode](const Point& point) { return source_of(point[0] - before, size, how); });
    return index_select(x, sources, axis);
  }

  TensorRef rewrite(const Rewrite& in) const {
    const AsItLies x(in[0]);
    const int rank = in[0].shape().rank();
    Border border(rank);
    for (int i = 0; i < std::ssize(widths); ++i)
      (i % 2 == 0 ? border.before : border.after)[x.axis(rank - 1 - i / 2)] = widths[i];
    if (mode == PadMode::kConstant) return x.restore(with_border(x.tensor(), border, value));
    TensorRef padded = x.tensor();
    for (int axis = 0; axis < rank; ++axis) padded = extended(padded, axis, border.before[axis], border.after[axis]);
    return x.restore(padded);
  }
};

}  // namespace

TensorRef pad(const Arg& x, const std::vector<int64_t>& padding, PadMode mode, double value) {
  const Padding all = {Sizes(padding.begin(), padding.end()), mode, value};
  return add_composite("pad", {{"padding", all.widths}, {"mode", all.mode_name()}, {"value", value}}, {x},
                       std::bind_front(&Padding::result_type, all), std::bind_front(&Padding::rewrite, all));
}

}  // namespace lazuli
