// Operators that rearrange or repeat all elements of a tensor. Reshape and Flatten are where the batch gets merged with
// another axis and separated from it again; see Value::is_merged.
#include <algorithm>

#include "lazuli/io/onnx/operators/operators.h"

namespace lazuli::onnx_import {
namespace {

/// Reshapes x to a shape as ONNX sees it. A first size of n times the batch size gives a merged value, [batch, n, ...].
Value reshaped_to_onnx_shape(const Value& x, const Shape& shape) {
  Shape kept_apart = shape;
  if (x.shape().batched() && !shape.batched() && shape.rank() > 0 && shape.rank() < kMaxRank) {
    const Shape sample = with_size(shape, 0, shape.dim(0) / kBatch);
    if (!sample.count().depends_on(kBatch) && sample.dim(0) * kBatch == shape.dim(0))
      kept_apart = with_axis(sample, 0, kBatch);
  }

  Value y = reshaped(x, kept_apart);
  y.is_merged = y.rank() > shape.rank();
  return y;
}

/// For a shape that comes from the data as a whole, each run has to resolve its sizes of 0 and -1 before it is
/// measured.
Shape measured_shape(In in, const Shape& input) {
  std::vector<Value> sizes;
  Value others = size_value(in.graph, 1);
  for (int axis = 0; axis < in[1].fixed_size(0); ++axis) {
    Value size = cast_to(element_of(in[1], axis), Type::kInt64);
    if (axis < input.rank() && !in.flag("allowzero"))
      size = selected(logical_not(size), size_value(in.graph, input.dim(axis)), size);
    others = others * binary(Opcode::kMax, size, 1);
    sizes.push_back(size);
  }

  const Value rest = size_value(in.graph, input.count()) / others;
  Sizes measured;
  for (const Value& size : sizes) {
    const Value resolved = selected(binary(Opcode::kEqual, size, -1), rest, size);
    measured.push_back(single_number(in.measurer->known(resolved)).whole().size());
  }
  return Shape(measured);
}

Outputs translate_reshape(In in) {
  const Shape input = onnx_shape(in[0]);
  if (in.has(1) && !in[1].is_known() && in[1].parts == nullptr && is_short_list(in[1]) && !in[1].is_float())
    return reshaped_to_onnx_shape(in[0], measured_shape(in, input));
  Shape shape =
      shape_from(in.opset < 5 && in.attributes.contains("shape") ? *in.attribute_or_input("shape", 1) : in.sizes(1));

  // A size of 0 copies the input's size on that axis.
  for (int axis = 0; axis < std::min(shape.rank(), input.rank()) && !in.flag("allowzero"); ++axis) {
    if (shape[axis] == 0) shape = with_size(shape, axis, input[axis]);
  }

  // A size of -1 is inferred from the others.
  if (const auto* const open = std::ranges::find(shape.sizes(), -1); open != shape.sizes().end()) {
    const auto axis = static_cast<int>(open - shape.sizes().begin());
    const Dim others = without_axis(shape, axis).count();
    if (others == 0 || is_less(0, input.count() % others))
      refuse("the other sizes do not divide the elements of %s", input.to_string());
    shape = with_size(shape, axis, input.count() / others);
  }

  return reshaped_to_onnx_shape(in[0], shape);
}

/// The result is a matrix, whose rows are the axes before "axis", and whose columns are the rest.
Outputs translate_flatten(In in) {
  const Shape shape = onnx_shape(in[0]);
  const int64_t given = in.integer("axis", 1);
  if (given < -shape.rank() || given > shape.rank()) refuse("axis %d is out of range for rank %d", given, shape.rank());
  const int axis = from_front(given, shape);
  return reshaped_to_onnx_shape(in[0], {flattened_size(shape, 0, axis), flattened_size(shape, axis, shape.rank())});
}

/// Without a list of axes, this removes all axes of size 1. It then refuses a free size, which might be 1.
Outputs translate_squeeze(In in) {
  Value x = in[0];
  const Sizes axes = in.integers("axes", 1);
  const AxisSet is_listed = require(resolve_axes(axes, x.shape()));

  Sizes sizes;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (is_listed[axis]) x = with_equal_size(x, axis, 1);
    if (is_listed[axis] && x.size(axis) != 1) refuse("axis %d of %s is not of size 1", axis, x.shape().to_string());
    const bool is_removed = axes.empty() ? x.fixed_size(axis) == 1 : is_listed[axis];
    if (!is_removed) sizes.push_back(x.shape()[axis]);
  }
  return reshaped(x, Shape(sizes));
}

/// The listed axes are those of the result.
Outputs translate_unsqueeze(In in) {
  const Sizes axes = in.integers("axes", 1);
  Sizes sizes(in[0].rank() + axes.size(), 1);
  require(check_shape(Shape(sizes)));
  const AxisSet is_new = require(resolve_axes(axes, Shape(sizes)));

  int input_axis = 0;
  for (int axis = 0; axis < std::ssize(sizes); ++axis) {
    if (!is_new[axis]) sizes[axis] = in[0].shape()[input_axis++];
  }
  return reshaped(in[0], Shape(sizes));
}

Outputs translate_transpose(In in) {
  const Value& x = in[0];
  const int onnx_rank = x.is_merged ? x.rank() - 1 : x.rank();
  Sizes reversed_axes = integers_of(iota(in.graph, onnx_rank));
  std::ranges::reverse(reversed_axes);
  auto axes = in.get<Sizes>("perm", reversed_axes);
  if (!x.is_merged) return transposed(x, axes);

  // The merged axis must stay first. It is two axes of our shape, so all others move up by one. Numbers that are out of
  // range are left for `transposed` to refuse.
  if (axes.empty() || axes[0] != 0) refuse("it moves the batch");
  for (int64_t& axis : axes) {
    if (axis >= 0 && axis < kMaxRank) ++axis;
  }
  axes.insert(axes.begin(), 0);
  return transposed(x, axes);
}

/// Each axis of size n is reshaped to [1, n], broadcast to [repeats, n], and flattened again.
Outputs translate_tile(In in) {
  const Shape repeats = shape_from(in.sizes(1));
  if (repeats.rank() != in[0].rank()) refuse("%s needs %d repeats", in[0].shape().to_string(), in[0].rank());

  Value y = in[0];
  for (int axis = 0; axis < y.rank(); ++axis) {
    if (repeats[axis] == 1) continue;
    const Shape one_copy = with_axis(y.shape(), axis, 1);
    const Value copies = expanded(reshaped(y, one_copy), with_size(one_copy, axis, repeats[axis]));
    y = reshaped(copies, with_size(y.shape(), axis, flattened_size(copies.shape(), axis, axis + 2)));
  }
  return y;
}

int64_t block_size(In in) {
  const int64_t block = in.integer("blocksize");
  if (in[0].rank() != 4 || block < 1 || block > 1024) refuse("it takes an image, and a block size from 1 to 1024");
  return block;
}

// These two move blocks of pixels between the channels and the image. In mode DCR the channels are ordered as [block
// row, block column, depth], and in mode CRD as [depth, block row, block column].

Outputs translate_depth_to_space(In in) {
  const int64_t block = block_size(in);
  const Shape& shape = in[0].shape();
  const Dim n = shape[0];
  const Dim depth = shape.dim(1) / (block * block);
  const Dim height = shape[2];
  const Dim width = shape[3];

  // Both modes give [n, depth, height, block, width, block].
  const Value blocks = in.text("mode", "DCR") == "DCR"
                           ? transposed(reshaped(in[0], {n, block, block, depth, height, width}), {0, 3, 4, 1, 5, 2})
                           : transposed(reshaped(in[0], {n, depth, block, block, height, width}), {0, 1, 4, 2, 5, 3});
  return reshaped(blocks, {n, depth, height * block, width * block});
}

Outputs translate_space_to_depth(In in) {
  const int64_t block = block_size(in);
  const Shape& shape = in[0].shape();
  const Dim n = shape[0];
  const Dim depth = shape[1];
  const Dim height = shape.dim(2) / block;
  const Dim width = shape.dim(3) / block;

  const Value blocks = reshaped(in[0], {n, depth, height, block, width, block});
  const Sizes axes = in.text("mode", "DCR") == "DCR" ? Sizes{0, 3, 5, 1, 2, 4} : Sizes{0, 1, 3, 5, 2, 4};
  return reshaped(transposed(blocks, axes), {n, depth * block * block, height, width});
}

constexpr auto kShapes = std::to_array<Operator>({
    {"DepthToSpace", translate_depth_to_space, "blocksize mode=DCR|CRD"},
    {"Expand", [](In in) -> Outputs { return expanded(in[0], shape_from(in.sizes(1))); }},
    {"Flatten", translate_flatten, "axis", Merged::kHandled},
    {"Identity", [](In in) -> Outputs { return in.inputs_from(0); }, "", Merged::kHandled},
    {"Reshape", translate_reshape, "allowzero shape", Merged::kHandled},
    {"SpaceToDepth", translate_space_to_depth, "blocksize mode=DCR|CRD"},
    {"Squeeze", translate_squeeze, "axes"},
    {"Tile", translate_tile},
    {"Transpose", translate_transpose, "perm", Merged::kRowWise},
    {"Unsqueeze", translate_unsqueeze, "axes"},
});

}  // namespace

std::span<const Operator> shape_operators() { return kShapes; }

Shape onnx_shape(const Value& x) {
  return x.is_merged ? with_size(without_axis(x.shape(), 0), 0, flattened_size(x.shape(), 0, 2)) : x.shape();
}

Value unmerged(const Value& x) { return reshaped(x, onnx_shape(x)); }

}  // namespace lazuli::onnx_import
