#include "lazuli/compiler/passes/widen_narrow_types.h"

#include <algorithm>
#include <unordered_map>

#include "lazuli/compiler/rewrite/graph_rewriter.h"
#include "lazuli/device/tensor/element.h"
#include "lazuli/graph/basic_operations.h"
#include "lazuli/graph/loop.h"
#include "lazuli/ops/elementwise/binary.h"
#include "lazuli/ops/elementwise/cast.h"
#include "lazuli/ops/elementwise/conversion.h"
#include "lazuli/ops/indexing/gather.h"
#include "lazuli/ops/shape/concat.h"
#include "lazuli/ops/shape/reshape.h"
#include "lazuli/ops/shape/sum_to.h"
#include "lazuli/ops/sparse/embedding.h"

namespace lazuli {
namespace {

bool only_moves_values(const Node& node) {
  return is_a<Copy, Reshape, Transpose, Slice, Concat, Repeat, Broadcast, Gather, Embedding, LoopOperation>(node);
}

bool has_long_indices(const GraphData& graph, const Node& node) {
  const std::optional<int> input = node.operation != nullptr ? node.operation->index_input : std::nullopt;
  return input && graph.nodes[node.inputs[*input]].type.dtype == DType::kI64;
}

bool needs_widening(const GraphData& graph, const Node& node) {
  const auto has_narrow_type = [&](int input) { return is_narrow(graph.nodes[input].type.dtype); };
  return is_narrow(node.type.dtype) || std::ranges::any_of(node.inputs, has_narrow_type) ||
         has_long_indices(graph, node);
}

class Widening {
 public:
  TensorRef rewrite(const TensorRef& tensor) {
    const Node node = GraphData::node_behind(tensor);  // A copy, because the graph grows below.
    GraphData& graph = *GraphData::of(tensor);
    const DType dtype = node.type.dtype;
    if (!needs_widening(graph, node) || is_a<GetResult>(node)) return {};

    // A plain number keeps its digits, as it does in PyTorch.
    if (const std::optional<Exact> value = constant_value(node)) {
      const TensorType type = {widened(dtype), node.type.shape};
      wide_[GraphData::node_of(tensor)] = add_constant(graph, node.is_number ? *value : converted(*value, dtype), type);
    }
    if (node.inputs.empty()) return {};

    std::vector<TensorRef> inputs = inputs_of(tensor);
    if (node.kind == NodeKind::kGradient) return rounded(gradient(wide(inputs[0]), wide(inputs[1])), dtype);
    if (is_a<Cast>(node)) return rewrite_cast(wide(inputs[0]), dtype);

    for (int i = 0; i < std::ssize(inputs); ++i) {
      const DType given = inputs[i].dtype();
      if (node.operation->keeps_narrow_inputs && is_integer(given)) continue;
      inputs[i] = node.operation->index_input == i && is_integer(given) ? indices(inputs[i]) : wide(inputs[i]);
      // A user's operation gets the types that it was built for. They pass through the wide tensor all the same, since
      // that is where their gradients are summed.
      if (node.operation->is_custom && is_narrow(given)) inputs[i] = cast(inputs[i], given);
    }
    TensorRef result = with_inputs(tensor, inputs);

    // The maximum of nothing is the lowest value of the wide type, which must not wrap around.
    const bool is_extremum = node.operation->name == "max" || node.operation->name == "min";
    if (is_extremum && !is_float(dtype))
      result = minimum(maximum(result, traits_of(dtype).lowest), traits_of(dtype).highest);
    return only_moves_values(node) ? stored(result, dtype) : rounded(result, dtype);
  }

 private:
  /// The one tensor of a wide type through which all readers see `x`.
  TensorRef wide(const TensorRef& x) {
    if (!is_narrow(x.dtype())) return x;
    TensorRef& known = wide_[GraphData::node_of(x)];
    if (!known.valid()) known = cast(x, widened(x.dtype()));
    return known;
  }

  TensorRef indices(const TensorRef& x) {
    TensorRef& known = indices_[GraphData::node_of(x)];
    if (!known.valid()) known = as_indices(wide(x));
    return known;
  }

  /// `values` in `dtype`, which has them all.
  TensorRef stored(const TensorRef& values, DType dtype) {
    if (values.dtype() == dtype) return values;
    TensorRef narrow = cast(values, dtype);
    wide_[GraphData::node_of(narrow)] = values;
    return narrow;
  }

  TensorRef rounded(const TensorRef& values, DType dtype) {
    return values.dtype() == dtype ? values : stored(as_if_stored_in(dtype, values), dtype);
  }

  TensorRef rewrite_cast(const TensorRef& x, DType dtype) {
    return is_narrow(dtype) && x.dtype() == widened(dtype) ? rounded(x, dtype) : cast(x, dtype);
  }

  /// Both by the nodes of the new graph.
  std::unordered_map<int, TensorRef> wide_;
  std::unordered_map<int, TensorRef> indices_;
};

}  // namespace

absl::StatusOr<Computation> widen_narrow_types(const Computation& source, const CompileMode& /*mode*/) {
  const GraphData& graph = GraphData::of(source.graph);
  if (std::ranges::none_of(graph.nodes, [&](const Node& node) { return needs_widening(graph, node); })) return source;

  Widening widening;
  return GraphRewriter(source).run([&](const TensorRef& node) { return widening.rewrite(node); });
}

}  // namespace lazuli
