#include "lazuli/ops/indexing/pad.h"

#include "lazuli/base/status.h"
#include "lazuli/device/kernel/arithmetic.h"
#include "lazuli/device/tensor/shape_rules.h"
#include "lazuli/ops/elementwise/formulas.h"
#include "lazuli/ops/indexing/gather.h"
#include "lazuli/ops/shape/border.h"
#include "lazuli/ops/shape/positions.h"
#include "lazuli/ops/shape/windows.h"

namespace lazuli {
namespace {

/// The index of the element that padding copies to `position`. Both count from the start of the unpadded axis, which
/// has `size` elements, so a position in the padding is negative or at least `size`.
Scalar source_of(Scalar position, double size, PadMode mode) {
  const double last = size - 1;
  if (mode == PadMode::kReplicate) return min(max(position, 0), last);
  if (mode == PadMode::kCircular)
    return where(position < 0, position + size, where(position > last, position - size, position));
  return where(position < 0, 0 - position, where(position > last, last - (position - last), position));
}

/// Constant padding is a border, and the other modes gather along one axis after the other.
class Padding final : public Composite {
 public:
  Padding(Sizes widths, PadMode mode, Exact value) : widths_(std::move(widths)), mode_(mode), value_(value) {}

  Attributes attributes() const {
    return {{"padding", widths_}, {"mode", mode_name()}, {"value", attribute_of_number(value_)}};
  }

  absl::StatusOr<TensorType> result_type(Operands inputs) const override {
    auto [dtype, shape] = inputs[0].type;
    const int count = static_cast<int>(widths_.size());
    if (count % 2 != 0 || count > 2 * shape.rank()) {
      return invalid("padding has %d numbers, but needs two for each of the last axes of %s", count, shape.to_string());
    }
    LZ_RETURN_IF_ERROR(check_sizes_per_axis("padding", widths_, count, 0));
    if (mode_ != PadMode::kConstant && value_ != 0) return invalid("%s padding takes no value", mode_name());
    if (!is_float(dtype) && converted(value_, dtype) != value_)
      return invalid("the value %s cannot be %s", exact_text(value_, dtype), with_article(dtype));

    for (int i = 0; i < count; ++i) {
      const int axis = shape.rank() - 1 - i / 2;
      LZ_RETURN_IF_ERROR(check_width(widths_[i], inputs[0].shape(), axis));
      shape = with_size(shape, axis, shape.dim(axis) + widths_[i]);
    }
    return TensorType{dtype, shape};
  }

  TensorRef decompose(const Decomposition& node) const override {
    const int rank = node.type.shape.rank();
    Border border(rank);
    for (int i = 0; i < std::ssize(widths_); i += 2) {
      const int axis = rank - 1 - i / 2;
      border.before[axis] = widths_[i];
      border.after[axis] = widths_[i + 1];
    }
    if (mode_ == PadMode::kConstant) return with_border(node[0], border, value_);

    TensorRef padded = node[0];
    for (int axis = 0; axis < rank; ++axis) padded = extended(padded, axis, border.before[axis], border.after[axis]);
    return padded;
  }

 private:
  const char* mode_name() const { return kPadModeNames[static_cast<size_t>(mode_)]; }

  absl::Status check_width(Dim width, const Shape& x, int axis) const {
    if (width == 0) return absl::OkStatus();
    LZ_RETURN_IF_ERROR(resolve_sample_axis(axis, x).status());
    if (mode_ == PadMode::kConstant) return absl::OkStatus();
    if (is_less(INT32_MAX / 2, x[axis]))
      return invalid("axis %d of %s has more than 2^30 elements", axis, x.to_string());

    const Dim widest = x.dim(axis) - (mode_ == PadMode::kReflect ? 1 : 0);
    if (mode_ == PadMode::kReplicate ? x[axis] != 0 : !is_less(widest, width)) return absl::OkStatus();
    return invalid("%s padding of %s is too wide for the %s elements along axis %d of %s", mode_name(),
                   width.to_string(), x.dim(axis).to_string(), axis, x.to_string());
  }

  /// Pads one axis with an index_select, whose indices are computed by source_of.
  TensorRef extended(const TensorRef& x, int axis, int64_t before, int64_t after) const {
    if (before + after == 0 || !x.valid()) return x;
    const int64_t size = x.shape()[axis];
    const auto source = [before, size, mode = mode_](const Point& point) {
      return source_of(point[0] - before, size, mode);
    };
    const TensorRef sources = add_detached("PadSources", {{"", mode_name()}, {"before", before}, {"size", size}},
                                           DType::kI32, {positions(x.graph(), {before + size + after})}, source);
    return index_select(x, sources, axis);
  }

  Sizes widths_;
  PadMode mode_;
  Exact value_;
};

}  // namespace

TensorRef pad(const Arg& x, const std::vector<int64_t>& padding, PadMode mode, Exact value) {
  const auto composite = std::make_shared<Padding>(Sizes(padding.begin(), padding.end()), mode, value);
  return add_composite("pad", composite->attributes(), composite, {x});
}

}  // namespace lazuli
