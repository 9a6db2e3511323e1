// Operators that rearrange or repeat all elements of a tensor. Reshape and Flatten are where the batch gets merged with
// another axis and separated from it again, so they compute with symbolic sizes; see number.h and Value::is_merged.
#include <algorithm>

#include "lazuli/io/onnx/operators/operators.h"

namespace lazuli::onnx_import {
namespace {

/// Reshapes x to sizes as ONNX sees them. A first size of n times the batch size gives a merged value, [batch, n, ...].
Value reshaped_to_onnx_sizes(const Value& x, std::span<const Number> sizes) {
  const bool is_batched = !sizes.empty() && sizes[0].unit == Unit::kBatchSize;
  const bool is_merged = is_batched && sizes[0].value != 1;

  Sizes graph_sizes;
  if (is_batched) graph_sizes.push_back(kBatch);
  if (is_merged) graph_sizes.push_back(Number{sizes[0].value}.integer());
  for (const Number& size : sizes.subspan(is_batched ? 1 : 0)) graph_sizes.push_back(size.integer());

  Value y = reshaped(x, Shape(graph_sizes));
  y.is_merged = is_merged;
  return y;
}

Number element_count(std::span<const Number> sizes) {
  Number count = {1};
  for (const Number& size : sizes) count = fold(Opcode::kMul, count, size);
  return count;
}

Outputs translate_reshape(In in) {
  const std::vector<Number> input_sizes = onnx_sizes(in[0]);
  const Value target = in.opset < 5 && in.attributes.contains("shape") ? *in.attribute_or_input("shape", 1) : in[1];
  std::vector<Number> sizes(target.numbers().begin(), target.numbers().end());

  // A size of 0 copies the input's size on that axis.
  if (!in.flag("allowzero")) {
    for (size_t axis = 0; axis < std::min(sizes.size(), input_sizes.size()); ++axis) {
      if (sizes[axis] == Number{0}) sizes[axis] = input_sizes[axis];
    }
  }

  // A size of -1 is inferred from the others, and may turn out to be a multiple of the batch size.
  if (const auto inferred = std::ranges::find(sizes, Number{-1}); inferred != sizes.end()) {
    *inferred = {1};
    *inferred = fold(Opcode::kDiv, element_count(input_sizes), element_count(sizes));
    const int64_t whole = Number{std::trunc(inferred->value)}.integer();
    if (inferred->value != static_cast<double>(whole))
      refuse("the other sizes do not divide the elements of %s", in[0].shape().to_string());
  }
  return reshaped_to_onnx_sizes(in[0], sizes);
}

/// The result is a matrix, whose rows are the axes before "axis", and whose columns are the rest.
Outputs translate_flatten(In in) {
  const std::vector<Number> sizes = onnx_sizes(in[0]);
  const int64_t given = in.integer("axis", 1);
  const int64_t axis = given < 0 ? given + std::ssize(sizes) : given;
  if (axis < 0 || axis > std::ssize(sizes)) refuse("axis %d is out of range for rank %d", given, sizes.size());

  const Number rows = element_count(std::span(sizes).first(axis));
  const Number columns = element_count(std::span(sizes).subspan(axis));
  return reshaped_to_onnx_sizes(in[0], {{rows, columns}});
}

/// Without a list of axes, this removes all axes of size 1. It then refuses a batch, whose size might be 1.
Outputs translate_squeeze(In in) {
  const Value& x = in[0];
  const Sizes axes = in.integers("axes", 1);
  const AxisSet is_listed = require(resolve_axes(axes, x.shape()));

  Sizes sizes;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (is_listed[axis] && x.fixed_size(axis) != 1)
      refuse("axis %d of %s is not of size 1", axis, x.shape().to_string());
    const bool is_removed = axes.empty() ? x.fixed_size(axis) == 1 : is_listed[axis];
    if (!is_removed) sizes.push_back(x.size(axis));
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
    if (!is_new[axis]) sizes[axis] = in[0].size(input_axis++);
  }
  return reshaped(in[0], Shape(sizes));
}

Outputs translate_transpose(In in) {
  const Value& x = in[0];
  const int onnx_rank = x.is_merged ? x.rank() - 1 : x.rank();
  Sizes reversed_axes = integers_of(arange(in.graph, onnx_rank));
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
  const Shape repeats = shape_from(in[1]);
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
  const int64_t n = shape[0];
  const int64_t depth = shape[1] / (block * block);
  const int64_t height = shape[2];
  const int64_t width = shape[3];

  // Both modes give [n, depth, height, block, width, block].
  const Value blocks = in.text("mode", "DCR") == "DCR"
                           ? transposed(reshaped(in[0], {n, block, block, depth, height, width}), {0, 3, 4, 1, 5, 2})
                           : transposed(reshaped(in[0], {n, depth, block, block, height, width}), {0, 1, 4, 2, 5, 3});
  return reshaped(blocks, {n, depth, height * block, width * block});
}

Outputs translate_space_to_depth(In in) {
  const int64_t block = block_size(in);
  const Shape& shape = in[0].shape();
  const int64_t n = shape[0];
  const int64_t depth = shape[1];
  const int64_t height = shape[2] / block;
  const int64_t width = shape[3] / block;

  const Value blocks = reshaped(in[0], {n, depth, height, block, width, block});
  const Sizes axes = in.text("mode", "DCR") == "DCR" ? Sizes{0, 3, 5, 1, 2, 4} : Sizes{0, 1, 3, 5, 2, 4};
  return reshaped(transposed(blocks, axes), {n, depth * block * block, height, width});
}

constexpr auto kShapes = std::to_array<Operator>({
    {"DepthToSpace", translate_depth_to_space, "blocksize mode=DCR|CRD"},
    {"Expand", [](In in) -> Outputs { return expanded(in[0], shape_from(in[1])); }},
    {"Flatten", translate_flatten, "axis", Merged::kHandled},
    {"Identity", [](In in) -> Outputs { return in[0]; }, "", Merged::kHandled},
    {"Reshape", translate_reshape, "allowzero shape", Merged::kHandled},
    {"SpaceToDepth", translate_space_to_depth, "blocksize mode=DCR|CRD"},
    {"Squeeze", translate_squeeze, "axes"},
    {"Tile", translate_tile},
    {"Transpose", translate_transpose, "perm", Merged::kRowWise},
    {"Unsqueeze", translate_unsqueeze, "axes"},
});

}  // namespace

std::span<const Operator> shape_operators() { return kShapes; }

std::vector<Number> onnx_sizes(const Value& x) {
  std::vector<Number> sizes;
  for (const int64_t size : x.shape().sizes()) {
    sizes.push_back(size == kBatch ? Number{1, Unit::kBatchSize} : Number{static_cast<double>(size)});
  }
  if (x.is_merged) {
    sizes.erase(sizes.begin());
    sizes[0].unit = Unit::kBatchSize;
  }
  return sizes;
}

}  // namespace lazuli::onnx_import
