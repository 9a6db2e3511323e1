#include <algorithm>
#include <utility>

#include "lazuli/base/text.h"
#include "lazuli/compiler/pipeline.h"
#include "lazuli/device/kernel/formula_operation.h"
#include "lazuli/graph/basic_operations.h"

namespace lazuli {
namespace {

class Lowering {
 public:
  Lowering(const Rooted& source, bool reuse)
      : graph_(GraphData::of(source.graph)),
        live_(graph_.ancestors(source.roots)),
        uses_(graph_.size()),
        tensors_(graph_.size(), -1),
        accumulates_into_(graph_.size(), kNoNode) {
    for (const int root : source.roots) ++uses_[root];
    for (int index = 0; index < graph_.size(); ++index) {
      if (!live_[index]) continue;
      for (const int input : graph_.nodes[index].inputs) ++uses_[input];
    }
    for (int index = 0; index < graph_.size(); ++index) {
      if (reuse && live_[index] && adds_gradients(graph_.nodes[index])) plan_accumulation(graph_.nodes[index]);
    }
    for (int index = 0; index < graph_.size(); ++index) {
      if (live_[index]) tensors_[index] = lower_node(index);
    }
    for (const int root : source.roots) {
      result_.roots.push_back(tensors_[root]);
      TensorRole& role = result_.operations.tensors[tensors_[root]].role;
      if (role == TensorRole::kTemporary) role = TensorRole::kResult;
    }
  }

  Lowered result() && { return std::move(result_); }

 private:
  /// The later part of a sum is added straight to the earlier one, if nothing else reads either. Formulas are left
  /// alone: fusion removes their temporaries altogether.
  void plan_accumulation(const Node& sum) {
    const auto [earlier, later] = std::minmax(sum.inputs[0], sum.inputs[1]);
    const auto is_private = [&](int node) {
      return uses_[node] == 1 && graph_.nodes[node].kind == NodeKind::kOperation;
    };
    if (is_private(earlier) && is_private(later) && lowered_as<FormulaOperation>(graph_.nodes[later]) == nullptr) {
      accumulates_into_[later] = earlier;
    }
  }

  int lower_node(int index) {
    const Node& node = graph_.nodes[index];
    OperationList& list = result_.operations;
    if (node.kind != NodeKind::kOperation) {
      return list.add_tensor({node.type, TensorRole::kExternal, node.name, "input " + quote(node.name)});
    }
    OperationList::Step step{.operation = node.operation->lowered, .accumulate = accumulates_into_[index] != kNoNode};
    for (const int input : node.inputs) step.inputs.push_back(tensors_[input]);
    if (adds_gradients(node) && accumulates_into_[std::ranges::max(node.inputs)] != kNoNode) {
      list.tensors[step.inputs[0]].name = node.name;
      return step.inputs[0];
    }
    const int output = step.accumulate
                           ? tensors_[accumulates_into_[index]]
                           : list.add_tensor({node.type, TensorRole::kTemporary, node.name, origin_of(step, node)});
    step.outputs = {output};
    list.steps.push_back(step);
    return output;
  }

  /// Operations only rearrange indices, so a bad one came from one of the same inputs.
  std::string origin_of(const OperationList::Step& step, const Node& node) const {
    constexpr size_t kLongestOrigin = 200;
    std::string origin;
    for (const int input : step.inputs) {
      const std::string& part = result_.operations.tensors[input].origin;
      if (node.type.dtype != DType::kI32 || origin.find(part) != std::string::npos) continue;
      if (origin.size() > kLongestOrigin) return origin + " or others";
      origin += origin.empty() ? part : " or " + part;
    }
    return origin;
  }

  const GraphData& graph_;
  std::vector<bool> live_;
  std::vector<int> uses_;
  std::vector<int> tensors_;
  std::vector<int> accumulates_into_;
  Lowered result_;
};

}  // namespace

Lowered lower(const Rooted& source, bool reuse) { return Lowering(source, reuse).result(); }

}  // namespace lazuli
