// Operators that sort, or whose result has a size that depends on the data.
#include "lazuli/io/onnx/operators/operators.h"

namespace lazuli::onnx_import {
namespace {

Value as_int64(const TensorRef& indices) { return cast_to(indices, Type::kInt64); }

Value flattened(const Value& x) { return reshaped(x, {x.shape().count()}); }

/// Unsorted results may have any order, and so are sorted too.
Outputs translate_top_k(In in) {
  const Dim k = in.opset < 10 ? Number(in.integer("k")).whole() : in.size(1);
  const Sorted top = top_k(in.tensor(0), k, in.axis(-1), in.flag("largest", true));
  return std::vector{in[0].rearranged_as(top.values), as_int64(top.indices)};
}

/// The coordinates of an element are a column.
Outputs translate_non_zero(In in) {
  const Value& x = in[0];
  if (!x.is_known() || x.is_symbolic() || x.rank() == 0) return transposed(as_int64(nonzero(x.tensor())), {1, 0});

  std::vector<int64_t> found;
  for (int64_t position = 0; position < x.shape().elements(); ++position) {
    if (x.numbers()[position].plain() != 0) found.push_back(position);
  }
  const Sizes strides = dense_strides(x.shape());
  return Value::tabulate(in.graph, Type::kInt64, {x.rank(), std::ssize(found)}, [&](const Sizes& index) {
    const int64_t coordinate = found[index[1]] / strides[index[0]] % x.shape()[static_cast<int>(index[0])];
    return Number(coordinate);
  });
}

/// The condition may be shorter than the axis. Without an axis, it selects from all elements.
Outputs translate_compress(In in) {
  const bool has_axis = in.attributes.contains("axis");
  const TensorRef x = (has_axis ? in[0] : flattened(in[0])).tensor();
  return in[0].rearranged_as(compress(x, in.tensor(1), has_axis ? in.axis(0) : 0));
}

Outputs translate_unique(In in) {
  const bool has_axis = in.attributes.contains("axis");
  const Unique found =
      unique((has_axis ? in[0] : flattened(in[0])).tensor(), has_axis ? in.axis(0) : 0, in.flag("sorted", true));
  return std::vector{in[0].rearranged_as(found.values), as_int64(found.indices), as_int64(found.inverse),
                     as_int64(found.counts)};
}

/// Boxes are [n, boxes, 4], and scores [n, classes, boxes]. Each row of the result is an image, a class and a box.
Outputs translate_non_max_suppression(In in) {
  Value boxes = in[0];
  if (boxes.rank() != 3 || in[1].rank() != 3) refuse("the boxes and the scores need 3 axes");
  if (in.flag("center_point_box")) {
    const Value centers = sliced(boxes, 2, 0, 2);
    const Value halves = sliced(boxes, 2, 2, 2) * 0.5;
    boxes = concatenated({{centers - halves, centers + halves}}, 2);
  }
  const Value scores = with_equal_size(with_equal_size(in[1], 0, boxes.size(0)), 2, boxes.size(1));
  boxes = expanded(reshaped(boxes, with_axis(boxes.shape(), 1, 1)), with_axis(scores.shape(), 3, 4));

  // Exporters write the largest int64 for "all".
  const Value wanted = in.has(2) ? clamped(reshaped(in[2], {}), 0, INT32_MAX) : size_value(in.graph, 0);
  const Dim most = single_number(in.measurer->known(wanted)).whole();
  const Dim count = most == INT32_MAX ? scores.size(2) : min(most, scores.size(2));
  const auto threshold = [&](size_t input, double otherwise) {
    return (in.has(input) ? reshaped(in[input], {}) : in.scalar(otherwise)).tensor();
  };
  const std::array tensors = {boxes.tensor(), scores.tensor(), threshold(3, 0), threshold(4, -INFINITY)};
  const TensorRef picked = non_max_suppression(tensors[0], tensors[1], count, tensors[2], tensors[3]);

  const TensorRef flat = reshape(picked, {picked.shape().count()});
  const Value places = as_int64(nonzero(flat >= 0));
  const Value set = places / size_value(in.graph, max(count, 1));
  const Value classes = size_value(in.graph, max(scores.size(1), 1));
  return concatenated({{set / classes, floored_remainder(set, classes), gathered(as_int64(flat), places, 0)}}, 1);
}

constexpr auto kSelectionOperators = std::to_array<Operator>({
    {"Compress", translate_compress, "axis"},
    {"NonMaxSuppression", translate_non_max_suppression, "center_point_box"},
    {"NonZero", translate_non_zero},
    {"TopK", translate_top_k, "axis k largest sorted"},
    {"Unique", translate_unique, "axis sorted"},
});

}  // namespace

std::span<const Operator> selection_operators() { return kSelectionOperators; }

}  // namespace lazuli::onnx_import
