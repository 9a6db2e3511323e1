#include "lazuli/io/onnx/values/measurer.h"

#include "lazuli/graph/basic_operations.h"
#include "lazuli/io/onnx/values/elementwise.h"
#include "lazuli/io/onnx/values/movement.h"
#include "lazuli/ops/control/size_from.h"
#include "lazuli/ops/shape/reshape.h"

namespace lazuli::onnx_import {
namespace {

/// A number of either sign is measured from this far below 0. It is limited to that, which is beyond any axis.
constexpr int64_t kSignedOffset = (int64_t{1} << 30) - 1;

/// The first node that has the same elements in the same order.
int node_with_elements_of(TensorRef x) {
  while (is_a<Reshape, Copy>(GraphData::node_behind(x))) x = GraphData::input_of(x, 0);
  return GraphData::node_of(x);
}

}  // namespace

Value Measurer::known(const Value& x, Sign sign) {
  if (x.is_known() || x.is_float() || (x.rank() > 0 && !is_short_list(x))) return x;
  return Value::tabulate(x.graph(), x.type(), x.shape(),
                         [&](const Sizes& index) { return measured(x, index.empty() ? 0 : index[0], sign); });
}

Number Measurer::measured(const Value& list, int64_t position, Sign sign) {
  if (list.is_known()) return list.numbers()[position];
  if (list.parts != nullptr) {
    auto part = list.parts->begin();
    for (; position >= part->fixed_size(0); ++part) position -= part->fixed_size(0);
    return measured(*part, position, sign);
  }

  const GraphData& graph = GraphData::of(list.graph());
  const int node = node_with_elements_of(list.tensor());
  for (const Dim condition : {Dim(1), graph.branch_condition}) {
    if (const auto found = numbers_.find({node, position, sign, condition.size()}); found != numbers_.end())
      return found->second;
  }
  const Value element = cast_to(element_of(list, position), Type::kInt64);
  const Dim size = size_from(
      (sign == Sign::kAny ? clamped(element, -kSignedOffset, kSignedOffset) + kSignedOffset : element).tensor());
  require(graph.failure);
  const Number number =
      sign == Sign::kAny ? Number::ratio(size - kSignedOffset, 1, /*is_size=*/false) : Number::of_size(size);
  return numbers_[{node, position, sign, graph.branch_condition.size()}] = number;
}

}  // namespace lazuli::onnx_import
