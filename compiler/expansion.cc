// The graph is copied in order, so by the time that a gradient node is reached, all before it have become ordinary
// operations: that is all that a gradient of a gradient needs.
#include <unordered_map>
#include <utility>

#include "lazuli/base/status.h"
#include "lazuli/compiler/pipeline.h"
#include "lazuli/graph/autodiff.h"
#include "lazuli/graph/basic_operations.h"

namespace lazuli {
namespace {

class Expansion {
 public:
  Expansion(const Rooted& source, const CompileMode& mode)
      : from_(GraphData::of(source.graph)),
        live_(from_.ancestors(source.roots)),
        uses_(from_.size()),
        is_target_(from_.size()),
        to_(GraphData::of(graph_)),
        rewriting_(to_, mode),
        renamed_(from_.size(), kNoNode) {
    to_.nodes.reserve(size_t{2} * from_.size());
    for (const int root : source.roots) ++uses_[root];
    for (int index = 0; index < from_.size(); ++index) {
      if (!live_[index]) continue;
      const Node& node = from_.nodes[index];
      for (const int input : node.inputs) ++uses_[input];
      if (node.kind != NodeKind::kGradient || node.inputs[1] > node.inputs[0]) continue;
      targets_of_[node.inputs[0]].push_back(node.inputs[1]);
      is_target_[node.inputs[1]] = true;
    }
  }

  absl::StatusOr<Rooted> run(const std::vector<int>& roots) {
    for (int index = 0; index < from_.size(); ++index) {
      if (!live_[index]) continue;
      LZ_RETURN_IF_ERROR(to_.check_size());
      const Node& node = from_.nodes[index];
      LZ_ASSIGN_OR_RETURN(const TensorRef added,
                          node.kind == NodeKind::kGradient ? add_gradient(node) : add_copy(index));
      renamed_[index] = GraphData::node_of(added);
      rewriting_.mark_new_nodes(renamed_[index], /*shared=*/uses_[index] > 1);
    }
    Rooted result = {graph_};
    for (const int root : roots) result.roots.push_back(renamed_[root]);
    return result;
  }

 private:
  absl::StatusOr<TensorRef> add_copy(int index) {
    Node node = from_.nodes[index];
    for (int& input : node.inputs) input = renamed_[input];
    const TensorRef added = rewriting_.add(std::move(node));
    LZ_RETURN_IF_ERROR(within(kind_name(from_.nodes[index]), to_.failure));
    // Rewrite rules reach past the nodes that they know, and a gradient has to find every path through its target.
    return is_target_[index] && from_.nodes[index].kind == NodeKind::kOperation ? identity(added) : added;
  }

  absl::StatusOr<TensorRef> add_gradient(const Node& node) {
    const int y = node.inputs[0];
    if (!sweeps_.contains(y)) {
      std::vector<int> targets = targets_of_[y];
      for (int& target : targets) target = renamed_[target];
      LZ_ASSIGN_OR_RETURN(sweeps_[y], differentiate(to_, renamed_[y], targets));
    }
    const TensorRef& found = sweeps_[y][renamed_[node.inputs[1]]];
    // A node of its own, so that a later gradient can tell it from another tensor with the same values.
    TensorRef added = found.valid() ? identity(found) : add_constant(to_, 0, node.type);
    to_.nodes[GraphData::node_of(added)].name = node.name;
    return added;
  }

  const GraphData& from_;
  std::vector<bool> live_;
  std::vector<int> uses_;
  std::vector<bool> is_target_;
  std::unordered_map<int, std::vector<int>> targets_of_;

  Graph graph_;
  GraphData& to_;
  Rewriting rewriting_;
  std::vector<int> renamed_;
  std::unordered_map<int, std::map<int, TensorRef>> sweeps_;
};

}  // namespace

absl::StatusOr<Rooted> expand(const Rooted& source, const CompileMode& mode) {
  return Expansion(source, mode).run(source.roots);
}

}  // namespace lazuli
