#include "lazuli/compiler/lowering.h"

#include <algorithm>
#include <unordered_set>

#include "lazuli/base/text.h"
#include "lazuli/compiler/rewrite/operation_patterns.h"
#include "lazuli/device/kernel/formula_operation.h"
#include "lazuli/graph/basic_operations.h"
#include "lazuli/ops/sparse/sparse_matmul.h"

namespace lazuli {
namespace {

constexpr int kNoTensor = -1;

class Lowering {
 public:
  Lowering(const Computation& source, bool accumulate_in_place)
      : graph_(GraphData::of(source.graph)),
        uses_(source.count_uses()),
        tensors_(graph_.size(), kNoTensor),
        accumulates_into_(graph_.size(), kNoNode) {
    for (int index = 0; index < graph_.size(); ++index) {
      const Node& node = graph_.nodes[index];
      if (accumulate_in_place && uses_[index] > 0 && may_accumulate(node)) plan_accumulation(node);
    }
    for (int index = 0; index < graph_.size(); ++index) {
      if (uses_[index] > 0) tensors_[index] = lower_node(index);
    }
  }

  Lowered finish(std::span<const int> outputs, std::span<const int> states_and_values) && {
    std::vector<int> roots;
    std::unordered_set<int> results;
    for (const int output : outputs) {
      roots.push_back(as_result(tensors_[output]));
      results.insert(roots.back());
    }

    // Planning may write a next value straight into its state, so that tensor must serve nothing else.
    for (size_t i = 0; i < states_and_values.size(); i += 2) {
      const int value = as_result(tensors_[states_and_values[i + 1]]);
      const bool is_taken = !results.insert(value).second;
      list_.updates.push_back({tensors_[states_and_values[i]], is_taken ? add_copy(value) : value});
    }
    return {std::move(list_), std::move(roots)};
  }

 private:
  /// Whether the node is a sum of two gradients, or adds an SpMM to another or to a sum of them.
  bool may_accumulate(const Node& node) const {
    if (!is_addition(node)) return adds_gradients(node);
    const auto [earlier, later] = std::minmax(node.inputs[0], node.inputs[1]);
    const Node& first = graph_.nodes[earlier];
    const bool is_sum_of_products = is_addition(first) && is_summed_in_place(first);
    return (is_a<SparseMatmul>(first) || is_sum_of_products) && is_a<SparseMatmul>(graph_.nodes[later]) &&
           first.type == graph_.nodes[later].type;
  }

  bool is_summed_in_place(const Node& sum) const { return accumulates_into_[std::ranges::max(sum.inputs)] != kNoNode; }

  /// Has the later term of a sum added straight to the earlier one, if nothing else uses either. A formula is left
  /// alone, because fusion will remove its tensor altogether.
  void plan_accumulation(const Node& sum) {
    const auto [earlier, later] = std::minmax(sum.inputs[0], sum.inputs[1]);
    const auto serves_only_sum = [&](int node) {
      return uses_[node] == 1 && graph_.nodes[node].kind == NodeKind::kOperation;
    };
    const bool is_formula = dynamic_cast<const FormulaOperation*>(primitive_of(graph_.nodes[later])) != nullptr;
    if (is_narrow(sum.type.dtype)) return;
    if (serves_only_sum(earlier) && serves_only_sum(later) && !is_formula) accumulates_into_[later] = earlier;
  }

  /// Returns the node's tensor. The results of a tuple have consecutive tensors, and it returns the first.
  int lower_node(int index) {
    const Node& node = graph_.nodes[index];
    if (node.kind != NodeKind::kOperation) {
      return list_.add_tensor({node.type, TensorRole::kExternal, node.name, "input " + quote(node.name)});
    }

    // Nothing computes a tensor without elements, and no step reads it.
    if (node.type.shape.elements() == 0) return list_.add_tensor({node.type, TensorRole::kTemporary, node.name});

    OperationList::Step step = {.operation = node.operation->primitive, .subject = graph_.subject_of(index)};
    for (const int input : node.inputs) step.inputs.push_back(tensors_[input]);
    if (const auto* const result = operation_as<GetResult>(node)) step.inputs[0] += result->index();

    if (may_accumulate(node) && is_summed_in_place(node)) {
      list_.tensors[step.inputs[0]].name = node.name;
      return step.inputs[0];
    }

    if (accumulates_into_[index] != kNoNode) {
      step.accumulate = true;
      step.outputs = {tensors_[accumulates_into_[index]]};
    } else {
      for (const TensorType& type : result_types_of(node)) {
        const std::string origin = is_float(type.dtype) ? "" : origin_of(step);
        step.outputs.push_back(list_.add_tensor({type, TensorRole::kTemporary, node.name, origin}));
      }
    }
    return list_.steps.emplace_back(std::move(step)).outputs[0];
  }

  TensorTypes result_types_of(const Node& node) const {
    return is_tuple(node) ? *primitive_of(node)->result_types(graph_.operands(node)) : TensorTypes{node.type};
  }

  /// What an error about a bad index among the step's results should blame: the inputs that its own inputs came from.
  std::string origin_of(const OperationList::Step& step) const {
    constexpr size_t kMaxOriginLength = 200;
    std::string origin;
    for (const int input : step.inputs) {
      const std::string& part = list_.tensors[input].origin;
      if (origin.find(part) != std::string::npos) continue;
      if (origin.size() > kMaxOriginLength) return origin + " or others";
      origin += origin.empty() ? part : " or " + part;
    }
    return origin;
  }

  /// A result with the values of `tensor`. An input or a parameter is copied, since it may change after the run.
  int as_result(int tensor) {
    if (list_.tensors[tensor].role == TensorRole::kExternal) return add_copy(tensor);
    list_.tensors[tensor].role = TensorRole::kResult;
    return tensor;
  }

  int add_copy(int tensor) {
    const int copy = list_.add_tensor({.type = list_.tensors[tensor].type, .role = TensorRole::kResult});
    list_.steps.push_back({.operation = std::make_shared<Copy>(), .inputs = {tensor}, .outputs = {copy}});
    return copy;
  }

  const GraphData& graph_;
  std::vector<int> uses_;
  /// For each node, its tensor in the list.
  std::vector<int> tensors_;
  /// For each node, the earlier node whose tensor it adds to, if any.
  std::vector<int> accumulates_into_;
  OperationList list_;
};

}  // namespace

Lowered lower(const Computation& source, size_t output_count, bool accumulate_in_place) {
  const std::span<const int> roots = source.roots;
  return Lowering(source, accumulate_in_place).finish(roots.first(output_count), roots.subspan(output_count));
}

}  // namespace lazuli
