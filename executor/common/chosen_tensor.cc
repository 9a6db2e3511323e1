#include "lazuli/executor/common/chosen_tensor.h"

#include <algorithm>
#include <numeric>
#include <vector>

#include "lazuli/device/tensor/shape_rules.h"

namespace lazuli::executor {

absl::StatusOr<TensorRef> choose_floats(const Graph& graph, const std::string& name, const char* flag) {
  if (name.empty() && graph.outputs().size() != 1) {
    std::vector<std::string> outputs;
    for (const TensorRef& output : graph.outputs()) outputs.push_back(output.name());
    return invalid("the graph has %d outputs, so %s has to name a tensor%s", outputs.size(), flag,
                   outputs.empty() ? "" : ", such as one of " + short_quoted_list(outputs));
  }
  TensorRef chosen = name.empty() ? graph.outputs()[0] : graph.find(name);
  if (!chosen.valid()) return invalid("the graph has no tensor %s", quote(name));
  if (!is_float(chosen.dtype())) return invalid("%s is not floats", quote(chosen.name()));
  return is_narrow(chosen.dtype()) ? cast(chosen, DType::kF32) : chosen;
}

TensorRef with_axis_last(const TensorRef& x, int64_t axis) {
  const int64_t rank = x.shape().rank();
  if (axis == rank - 1) return x;
  std::vector<int64_t> order(rank);
  std::iota(order.begin(), order.end(), 0);
  std::rotate(order.begin() + axis, order.begin() + axis + 1, order.end());
  return transpose(x, order);
}

TensorRef add_input_like(Graph graph, const std::string& name, const TensorType& type) {
  // An input cannot have a computed size, so it gets a dimension of its own, which each run checks.
  const auto is_given = [inputs = graph.inputs()](Dim size) {
    return std::ranges::any_of(
        inputs, [&](const TensorRef& input) { return std::ranges::count(input.shape().sizes(), size.size()) > 0; });
  };
  Shape own = type.shape;
  for (int axis = 0; axis < own.rank(); ++axis) {
    if (!own.dim(axis).is_fixed() && !is_given(own.dim(axis)))
      own = with_size(own, axis, Dim(formatted("%s:%d", name, axis)));
  }
  return ensure_shape(graph.input(name, own, type.dtype), type.shape);
}

}  // namespace lazuli::executor
