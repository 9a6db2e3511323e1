// Operators that keep all elements, and arrange or repeat them.
#include <algorithm>

#include "lazuli/io/onnx/operators/operators.h"

namespace lazuli::onnx_import {
namespace {

/// A first size that is a multiple of the batch size gives a merged value.
Value with_sizes(const Value& x, std::span<const Number> sizes) {
  Sizes ours;
  const bool batched = !sizes.empty() && sizes[0].unit == Unit::kBatchSize;
  const bool merges = batched && sizes[0].value != 1;
  if (batched) ours.push_back(kBatch);
  if (merges) ours.push_back(Number{sizes[0].value}.integer());
  for (const Number& size : sizes.subspan(batched ? 1 : 0)) ours.push_back(size.integer());
  Value y = reshaped(x, Shape(ours));
  y.is_merged = merges;
  return y;
}

Number product_of_sizes(std::span<const Number> sizes) {
  Number product = {1};
  for (const Number& size : sizes) product = fold(Opcode::kMul, product, size);
  return product;
}

Outputs given_shape(In in) {
  const std::vector<Number> old = onnx_sizes(in[0]);
  const Value target = in.opset < 5 && in.attributes.contains("shape") ? *in.attribute_or_input("shape", 1) : in[1];
  std::vector<Number> sizes(target.numbers().begin(), target.numbers().end());
  for (size_t axis = 0; axis < std::min(sizes.size(), old.size()) && !in.flag("allowzero"); ++axis) {
    if (sizes[axis] == Number{0}) sizes[axis] = old[axis];
  }
  if (const auto open = std::ranges::find(sizes, Number{-1}); open != sizes.end()) {
    *open = {1};
    *open = fold(Opcode::kDiv, product_of_sizes(old), product_of_sizes(sizes));
    if (open->value != static_cast<double>(Number{std::trunc(open->value)}.integer()))
      refuse("the other sizes do not divide the elements of %s", in[0].shape().to_string());
  }
  return with_sizes(in[0], sizes);
}

Outputs flattened(In in) {
  const std::vector<Number> old = onnx_sizes(in[0]);
  const int64_t given = in.integer("axis", 1);
  const int64_t axis = given < 0 ? given + std::ssize(old) : given;
  if (axis < 0 || axis > std::ssize(old)) refuse("axis %d is out of range for rank %d", given, old.size());
  return with_sizes(in[0],
                    {{product_of_sizes(std::span(old).first(axis)), product_of_sizes(std::span(old).subspan(axis))}});
}

Outputs squeezed(In in) {
  const Value& x = in[0];
  const Sizes axes = in.integers("axes", 1);
  const AxisSet named = require(resolve_axes(axes, x.shape()));
  Sizes sizes;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (named[axis] && x.fixed_size(axis) != 1) refuse("axis %d of %s is not of size 1", axis, x.shape().to_string());
    if (axes.empty() ? x.fixed_size(axis) != 1 : !named[axis]) sizes.push_back(x.size(axis));
  }
  return reshaped(x, Shape(sizes));
}

Outputs unsqueezed(In in) {
  const Sizes axes = in.integers("axes", 1);
  Sizes sizes(in[0].rank() + axes.size(), 1);
  require(check_shape(Shape(sizes)));
  const AxisSet added = require(resolve_axes(axes, Shape(sizes)));
  for (int axis = 0, old = 0; axis < std::ssize(sizes); ++axis) {
    if (!added[axis]) sizes[axis] = in[0].size(old++);
  }
  return reshaped(in[0], Shape(sizes));
}

Outputs permuted(In in) {
  Sizes backwards = integers_of(arange(in.graph, in[0].rank() - (in[0].is_merged ? 1 : 0)));
  std::ranges::reverse(backwards);
  auto axes = in.get<Sizes>("perm", backwards);
  if (!in[0].is_merged) return transposed(in[0], axes);
  if (axes.empty() || axes[0] != 0) refuse("it moves the batch");
  for (int64_t& axis : axes) axis += axis >= 0 && axis < kMaxRank ? 1 : 0;
  axes.insert(axes.begin(), 0);
  return transposed(in[0], axes);
}

Outputs tiled(In in) {
  const Shape times = shape_from(in[1]);
  if (times.rank() != in[0].rank()) refuse("%s needs %d repeats", in[0].shape().to_string(), in[0].rank());
  Value y = in[0];
  for (int axis = 0; axis < y.rank(); ++axis) {
    if (times[axis] == 1) continue;
    const Shape one = with_axis(y.shape(), axis, 1);
    const Value copies = expanded(reshaped(y, one), with_size(one, axis, times[axis]));
    y = reshaped(copies, with_size(y.shape(), axis, flattened_size(copies.shape(), axis, axis + 2)));
  }
  return y;
}

int64_t block_size(In in) {
  const int64_t block = in.integer("blocksize");
  if (in[0].rank() != 4 || block < 1 || block > 1024) refuse("it takes an image, and a block size from 1 to 1024");
  return block;
}

Outputs depth_to_space(In in) {
  const int64_t block = block_size(in);
  const Shape& x = in[0].shape();
  const int64_t depth = x[1] / (block * block);
  const Value blocks = in.text("mode", "DCR") == "DCR"
                           ? transposed(reshaped(in[0], {x[0], block, block, depth, x[2], x[3]}), {0, 3, 4, 1, 5, 2})
                           : transposed(reshaped(in[0], {x[0], depth, block, block, x[2], x[3]}), {0, 1, 4, 2, 5, 3});
  return reshaped(blocks, {x[0], depth, x[2] * block, x[3] * block});
}

Outputs space_to_depth(In in) {
  const int64_t block = block_size(in);
  const Shape& x = in[0].shape();
  const Value blocks = reshaped(in[0], {x[0], x[1], x[2] / block, block, x[3] / block, block});
  const Sizes axes = in.text("mode", "DCR") == "DCR" ? Sizes{0, 3, 5, 1, 2, 4} : Sizes{0, 1, 3, 5, 2, 4};
  return reshaped(transposed(blocks, axes), {x[0], x[1] * block * block, x[2] / block, x[3] / block});
}

constexpr auto kShapes = std::to_array<Operator>({
    {"DepthToSpace", depth_to_space, "blocksize mode=DCR|CRD"},
    {"Expand", [](In in) -> Outputs { return expanded(in[0], shape_from(in[1])); }},
    {"Flatten", flattened, "axis", Merged::kHandled},
    {"Identity", [](In in) -> Outputs { return in[0]; }, "", Merged::kHandled},
    {"Reshape", given_shape, "allowzero shape", Merged::kHandled},
    {"SpaceToDepth", space_to_depth, "blocksize mode=DCR|CRD"},
    {"Squeeze", squeezed, "axes"},
    {"Tile", tiled},
    {"Transpose", permuted, "perm", Merged::kRowWise},
    {"Unsqueeze", unsqueezed, "axes"},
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
