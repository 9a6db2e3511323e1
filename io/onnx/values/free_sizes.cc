#include "lazuli/io/onnx/values/free_sizes.h"

#include <algorithm>

#include "lazuli/ops/ops.h"

namespace lazuli::onnx_import {
namespace {

bool share_a_name(Dim a, Dim b) {
  absl::InlinedVector<Dim, 4> of_a;
  a.add_names_to(of_a);
  return std::ranges::any_of(of_a, [&](Dim name) { return b.depends_on(name); });
}

bool have_same_names(Dim a, Dim b) {
  absl::InlinedVector<Dim, 4> of_a;
  absl::InlinedVector<Dim, 4> of_b;
  a.add_names_to(of_a);
  b.add_names_to(of_b);
  return std::ranges::is_permutation(of_a, of_b);
}

/// The size to which two axes broadcast, of which at least one is free.
Dim common_size(Dim a, Dim b) {
  if (a == b || a == 1 || b == 1) return a == 1 ? b : a;
  if (a.is_fixed() || b.is_fixed()) return simpler_of(a, b);
  // The product is for 0 beside 1, which gives 0.
  if (!share_a_name(a, b)) return min(max(a, b), a * b);
  if (!have_same_names(a, b)) return max(a, b);

  // One may be that of a single element which has been sliced off, such as min(length, 1).
  if (a.upper_bound() <= 1 || b.upper_bound() <= 1) return a.upper_bound() <= 1 ? b : a;
  return simpler_of(a, b);
}

Shape with_rank(Shape shape, int rank) {
  while (shape.rank() < rank) shape = with_axis(shape, 0, 1);
  return shape;
}

}  // namespace

Dim simpler_of(Dim a, Dim b) {
  if (a.is_fixed() || b.is_fixed()) return a.is_fixed() ? a : b;
  if (a == kBatch || b == kBatch) return kBatch;
  return b.to_string().size() < a.to_string().size() ? b : a;
}

Value with_equal_size(const Value& x, int axis, Dim size) {
  if (x.size(axis) == size || (x.size(axis).is_fixed() && size.is_fixed())) return x;
  return x.rearranged_as(ensure_shape(x.tensor(), with_size(x.shape(), x.axis(axis), size)));
}

Shape common_shape(const Shape& a, const Shape& b) {
  const int rank = std::max(a.rank(), b.rank());
  const Shape full_a = with_rank(a, rank);
  const Shape full_b = with_rank(b, rank);

  Sizes sizes;
  for (int axis = 0; axis < rank; ++axis) {
    const Dim of_a = full_a.dim(axis);
    const Dim of_b = full_b.dim(axis);
    if (of_a.is_fixed() && of_b.is_fixed() && of_a != of_b && of_a != 1 && of_b != 1)
      refuse("cannot broadcast %s and %s", a.to_string(), b.to_string());
    sizes.push_back(common_size(of_a, of_b).size());
  }
  return Shape(sizes);
}

TensorRef broadcastable(const Value& x, const Shape& common, int kept) {
  // The graph does not let broadcasting move the batch from the front.
  const int rank = common.rank() + kept;
  const TensorRef tensor =
      x.shape().batched() && x.rank() < rank ? reshape(x.tensor(), with_rank(x.shape(), rank)) : x.tensor();

  Shape shape = tensor.shape();
  for (int axis = 0; axis < shape.rank() - kept; ++axis) {
    if (shape[axis] != 1) shape = with_size(shape, axis, common[axis + rank - shape.rank()]);
  }
  return broadcast_to(tensor, shape);
}

}  // namespace lazuli::onnx_import
