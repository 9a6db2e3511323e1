#include "lazuli/device/tensor/shape_rules.h"

#include <algorithm>

#include "lazuli/base/status.h"

namespace lazuli {

absl::Status check_rank(const Shape& shape) {
  if (shape.rank() <= kMaxRank) return absl::OkStatus();
  return invalid("a shape has %d axes, and the limit is %d", shape.rank(), kMaxRank);
}

absl::Status check_graph_shape(const Shape& shape) {
  LZ_RETURN_IF_ERROR(check_rank(shape));
  Sizes numbers = shape.sizes();
  for (int64_t& size : numbers) {
    if (!Dim(size).is_fixed() && Dim(size).substituted([](Dim) { return 0; }).is_fixed()) size = 1;
    if (size < 0) return invalid("the sizes in %s cannot be negative", shape.to_string());
  }
  const absl::Status fits = check_concrete_shape(Shape(numbers));
  return fits.ok() ? fits
                   : error(fits.code(), "%s does not fit in memory: the limit is 2^40 elements", shape.to_string());
}

absl::Status check_shape(const Shape& shape) {
  LZ_RETURN_IF_ERROR(check_rank(shape));
  for (int axis = shape.batched() ? 1 : 0; axis < shape.rank(); ++axis) {
    if (shape[axis] == kBatch) return invalid("the batch must be the first axis of %s", shape.to_string());
    if (shape[axis] < 1) return invalid("the sizes in %s must be at least 1", shape.to_string());
  }
  return check_concrete_shape(shape.at_batch(1));
}

absl::Status check_concrete_shape(const Shape& shape) {
  int64_t count = 1;
  for (const int64_t size : shape.sizes()) {
    if (size < 0) return invalid("the sizes in %s must be numbers from 0", shape.to_string());
    if (size > kMaxElements / count) {
      return error(absl::StatusCode::kResourceExhausted, "%s does not fit in memory: the limit is 2^40 elements",
                   shape.to_string());
    }
    count *= std::max<int64_t>(size, 1);
  }
  return absl::OkStatus();
}

absl::StatusOr<int> resolve_axis(int64_t axis, const Shape& shape) {
  if (axis < -shape.rank() || axis >= shape.rank()) {
    return invalid("axis %d is out of range for %s, of rank %d", axis, shape.to_string(), shape.rank());
  }
  return from_front(axis, shape);
}

absl::StatusOr<int> resolve_sample_axis(int64_t axis, const Shape& shape) {
  LZ_ASSIGN_OR_RETURN(const int resolved, resolve_axis(axis, shape));
  if (resolved > 0 || !shape.batched()) return resolved;
  return invalid("axis %d of %s is the batch, but it has to be an axis within a sample", axis, shape.to_string());
}

absl::StatusOr<AxisSet> resolve_axes(std::span<const int64_t> axes, const Shape& shape) {
  AxisSet named;
  for (const int64_t axis : axes) {
    LZ_ASSIGN_OR_RETURN(const int resolved, resolve_axis(axis, shape));
    if (named[resolved]) return invalid("axis %d of %s is named twice", resolved, shape.to_string());
    named.set(resolved);
  }
  return named;
}

absl::StatusOr<Shape> broadcast(const Shape& a, const Shape& b) {
  const auto refuse = [&](const char* reason) {
    return invalid("cannot broadcast %s with %s%s", a.to_string(), b.to_string(), reason);
  };
  const Shape& shorter = a.rank() < b.rank() ? a : b;
  const Shape& longer = a.rank() < b.rank() ? b : a;
  const int missing_axes = longer.rank() - shorter.rank();
  if (missing_axes > 0 && shorter.batched()) return refuse(": the batch would not stay the first axis");

  // The shapes are aligned at their last axes.
  Sizes sizes = longer.sizes();
  for (int axis = 0; axis < shorter.rank(); ++axis) {
    int64_t& size = sizes[missing_axes + axis];
    if (size == 1) size = shorter[axis];
    if (shorter[axis] != 1 && shorter[axis] != size) return refuse("");
  }
  return Shape(sizes);
}

Sizes dense_strides(const Shape& shape) {
  Sizes strides(shape.rank(), 1);
  for (int axis = shape.rank() - 1; axis > 0; --axis) strides[axis - 1] = strides[axis] * shape[axis];
  return strides;
}

Shape with_size(const Shape& shape, int axis, Dim size) {
  Sizes sizes = shape.sizes();
  sizes[axis] = size.size();
  return Shape(sizes);
}

Shape with_axis(const Shape& shape, int axis, Dim size) {
  Sizes sizes = shape.sizes();
  sizes.insert(sizes.begin() + axis, size.size());
  return Shape(sizes);
}

Shape without_axis(const Shape& shape, int axis) {
  Sizes sizes = shape.sizes();
  sizes.erase(sizes.begin() + axis);
  return Shape(sizes);
}

}  // namespace lazuli
