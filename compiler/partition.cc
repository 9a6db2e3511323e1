// Each node gets a stage, which is the earliest in which it can run with other nodes of its kind. Then each stage, from
// the last to the first, becomes the graph that computes what later stages have asked of it.
#include "lazuli/compiler/partition.h"

#include <algorithm>
#include <climits>
#include <map>
#include <numeric>
#include <ranges>
#include <set>
#include <utility>

#include "lazuli/compiler/row_nodes.h"
#include "lazuli/device/tensor/shape_rules.h"
#include "lazuli/graph/basic_operations.h"
#include "lazuli/graph/free_dimensions.h"
#include "lazuli/graph/loop.h"
#include "lazuli/ops/control/sizes.h"
#include "lazuli/ops/nn/composites.h"
#include "lazuli/ops/shape/concat.h"
#include "lazuli/ops/shape/reshape.h"
#include "lazuli/ops/shape/sum_to.h"

namespace lazuli {
namespace {

bool have_same_operation(const Node& a, const Node& b) {
  if (a.operation == b.operation) return true;
  if (a.operation == nullptr || b.operation == nullptr || a.operation->is_custom || b.operation->is_custom)
    return false;
  if (is_a<RandomTensor>(a)) return false;
  if (a.operation->name != b.operation->name || a.operation->attributes != b.operation->attributes) return false;
  return primitive_of(a) == nullptr ? primitive_of(b) == nullptr && !a.operation->name.empty()
                                    : primitive_of(b) != nullptr && primitive_of(a)->equals(*primitive_of(b));
}

/// Whether a run may fail at the node, with an error that names it or its input.
bool may_fail(const GraphData& graph, const Node& node) {
  const auto has_integers = [](const Node& any) { return !is_float(any.type.dtype) && any.type.dtype != DType::kBool; };
  if (node.operation != nullptr && node.operation->is_custom) return true;
  return has_integers(node) ||
         std::ranges::any_of(node.inputs, [&](int input) { return has_integers(graph.nodes[input]); });
}

/// Whether two segments compute the same from their inputs, and fail with the same errors.
bool are_alike(const SegmentGraph& a, const SegmentGraph& b) {
  const auto is_same = [&](const Node& x, const Node& y) {
    const bool goes_by_name = x.kind == NodeKind::kParameter || may_fail(GraphData::of(a.computation.graph), x);
    return x.kind == y.kind && x.type == y.type && x.inputs == y.inputs && x.is_number == y.is_number &&
           (!goes_by_name || (x.name == y.name && x.subject.name == y.subject.name)) && have_same_operation(x, y);
  };
  return a.row_axes == b.row_axes && a.computation.roots == b.computation.roots &&
         std::ranges::equal(GraphData::of(a.computation.graph).nodes, GraphData::of(b.computation.graph).nodes,
                            is_same);
}

class Partitioner {
 public:
  Partitioner(const Computation& source, std::span<const std::string> inputs, RowNodes nodes, std::vector<int> levels)
      : source_(source),
        graph_(GraphData::of(source.graph)),
        nodes_(std::move(nodes)),
        inputs_(inputs),
        levels_(std::move(levels)) {
    partition_.types.resize(inputs.size());
  }

  /// `measurements` are computed beside the roots.
  Partition run(const std::vector<int>& measurements = {}) && {
    for (const int root : source_.roots) partition_.results.push_back(value_of(root));
    for (const int node : measurements) value_of(node);
    while (!wanted_.empty()) {
      const auto last = wanted_.extract(std::prev(wanted_.end()));
      add_call(last.key(), last.mapped());
    }
    std::ranges::reverse(partition_.calls);
    return std::move(partition_);
  }

 private:
  /// A level, and the sizes of the rows. Stages of one level do not depend on each other.
  using Stage = std::pair<int, Sizes>;

  Stage stage_of(int node) const { return {levels_[node], nodes_.rows[node]}; }

  /// The value in which the node's own stage leaves it.
  int value_of(int node) {
    const auto [entry, is_new] = values_.try_emplace(node, static_cast<int>(partition_.types.size()));
    if (is_new) {
      partition_.types.push_back(graph_.nodes[node].type);
      wanted_[stage_of(node)].insert(node);
    }
    return entry->second;
  }

  /// A stage also has its own copy of the constants and views that it reads, which then cost no memory.
  bool is_computed_in(const Stage& stage, int index) const {
    const Node& node = graph_.nodes[index];
    if (node.kind == NodeKind::kInput) return false;
    // A stage has no value for these, or needs the node only in one branch.
    if (is_tuple(node) || !node.loops.empty() || is_a<LoopEnd>(node) || levels_[index] > stage.first) return true;
    const bool is_view = node.inputs.empty() || is_a<Identity, Reshape, Transpose, Broadcast, Slice>(node);
    return nodes_.is_constant[index] || stage_of(index) == stage ||
           (is_view && stage.second.empty() && nodes_.rows[index].empty());
  }

  /// The outputs, and all that they need up to the stage's inputs, in the order of the graph.
  std::set<int> nodes_for(const Stage& stage, const std::set<int>& outputs) const {
    std::set<int> found;
    for (std::vector<int> waiting(outputs.begin(), outputs.end()); !waiting.empty();) {
      const int index = waiting.back();
      waiting.pop_back();
      if (!found.insert(index).second || !is_computed_in(stage, index)) continue;
      waiting.insert(waiting.end(), graph_.nodes[index].inputs.begin(), graph_.nodes[index].inputs.end());
    }
    return found;
  }

  /// The leaf that stands for a node of an earlier stage, or for an input of the program.
  Node input_for(int index, SegmentCall& call) {
    const Node& node = graph_.nodes[index];
    const bool is_input = node.kind == NodeKind::kInput;
    call.inputs.push_back(is_input ? static_cast<int>(std::ranges::find(inputs_, node.name) - inputs_.begin())
                                   : value_of(index));
    const std::string name = node.name.empty() ? "lazuli.value." + std::to_string(index) : node.name;
    return {.kind = NodeKind::kInput, .type = node.type, .name = name};
  }

  void add_call(const Stage& stage, const std::set<int>& outputs) {
    SegmentGraph segment = {.row_axes = static_cast<int>(stage.second.size())};
    SegmentCall call;
    GraphData& graph = GraphData::of(segment.computation.graph);

    std::map<int, int> copies;
    for (const int index : nodes_for(stage, outputs)) {
      Node node = is_computed_in(stage, index) ? graph_.nodes[index] : input_for(index, call);
      if (node.kind == NodeKind::kInput) segment.inputs.push_back(node.name);
      node.initial_values = nullptr;
      for (int& input : node.inputs) input = copies.at(input);
      for (int axis = 0; axis < segment.row_axes && !nodes_.is_constant[index]; ++axis)
        node.type.shape = with_size(node.type.shape, axis, axis == 0 ? kBatch : 1);
      copies[index] = GraphData::node_of(graph.append(std::move(node)));
    }
    for (const int output : outputs) {
      segment.computation.roots.push_back(copies.at(output));
      call.outputs.push_back(values_.at(output));
      if (const auto& operation = graph_.nodes[output].operation; operation != nullptr && operation->measures)
        call.measures.emplace_back(*operation->measures, values_.at(output));
    }
    // Only decomposing a random tensor adds this input.
    if (const auto key = std::ranges::find(inputs_, kRandomKeyName); key != inputs_.end()) {
      segment.inputs.push_back(*key);
      call.inputs.push_back(static_cast<int>(key - inputs_.begin()));
    }

    // The calls come from the last to the first, and errors should name the nodes of the first.
    std::vector<SegmentGraph>& segments = partition_.segments;
    const auto known =
        std::ranges::find_if(segments, [&](const SegmentGraph& other) { return are_alike(segment, other); });
    call.segment = known - segments.begin();
    (known != segments.end() ? *known : segments.emplace_back()) = std::move(segment);
    partition_.calls.push_back(std::move(call));
  }

  const Computation& source_;
  const GraphData& graph_;
  RowNodes nodes_;
  std::span<const std::string> inputs_;
  std::vector<int> levels_;
  /// The nodes that each stage has to give, for the stages that have no call yet.
  std::map<Stage, std::set<int>> wanted_;
  std::map<int, int> values_;
  Partition partition_;
};

bool needs_whole_graph(const Node& node) { return node.kind == NodeKind::kGradient || node.kind == NodeKind::kState; }

/// The nodes that a run needs only if it takes a certain branch, if at all.
std::vector<bool> find_branch_nodes(const Computation& source) {
  const GraphData& graph = GraphData::of(source.graph);
  std::vector<bool> is_in_branch(graph.size(), true);
  for (const int root : source.roots) is_in_branch[root] = false;
  for (int index = graph.size() - 1; index >= 0; --index) {
    if (is_in_branch[index] || is_a<Choice>(graph.nodes[index])) continue;
    for (const int input : graph.nodes[index].inputs) is_in_branch[input] = false;
  }
  return is_in_branch;
}

/// The level rises at each edge between a row segment and another.
std::vector<int> levels_by_rows(const GraphData& graph, const RowNodes& nodes) {
  std::vector<int> levels(graph.size());
  for (int index = 0; index < graph.size(); ++index) {
    for (const int input : graph.nodes[index].inputs) {
      const bool is_cut = !nodes.is_constant[input] && nodes.rows[input] != nodes.rows[index];
      levels[index] = std::max(levels[index], levels[input] + (is_cut ? 1 : 0));
    }
  }
  return levels;
}

/// Each measurement comes as early as the sizes that it needs allow. With `hands_on`, any other node comes with the
/// first measurement that surely needs it. The rest come last.
std::vector<int> levels_by_data(const GraphData& graph, const std::vector<int>& measurements, bool hands_on) {
  std::vector<int> earliest(graph.size());
  for (int index = 0; index < graph.size(); ++index) {
    for (const int input : graph.nodes[index].inputs) earliest[index] = std::max(earliest[index], earliest[input]);
    for (const int measurement : measurements_in(graph, graph.nodes[index]))
      earliest[index] = std::max(earliest[index], earliest[measurement] + 1);
  }

  std::vector<int> levels(graph.size(), static_cast<int>(measurements.size()));
  for (const int measurement : measurements) levels[measurement] = earliest[measurement];
  for (int index = graph.size() - 1; index >= 0 && hands_on; --index) {
    if (is_a<Choice>(graph.nodes[index])) continue;
    for (const int input : graph.nodes[index].inputs) levels[input] = std::min(levels[input], levels[index]);
  }
  return levels;
}

}  // namespace

Partition partition_by_data(const Computation& source, std::span<const std::string> inputs, bool has_updates) {
  const GraphData& graph = GraphData::of(source.graph);
  const std::vector<bool> is_needed = graph.ancestors(source.roots);
  std::vector<int> measurements = graph.measurements;
  std::erase_if(measurements, [&](int node) { return !is_needed[node]; });

  Computation with_measurements = source;
  with_measurements.roots.insert(with_measurements.roots.end(), measurements.begin(), measurements.end());
  RowNodes nodes(with_measurements);
  nodes.rows.assign(graph.size(), {});

  const bool stays_whole = has_updates || std::ranges::any_of(graph.nodes, needs_whole_graph);
  std::vector<int> levels = levels_by_data(graph, measurements, /*hands_on=*/!stays_whole);
  const Computation handed_on = {source.graph, has_updates ? std::vector<int>() : source.roots};
  Partition partition = Partitioner(handed_on, inputs, std::move(nodes), std::move(levels)).run(measurements);
  if (has_updates) {
    SegmentCall& last =
        partition.calls.emplace_back(SegmentCall{partition.segments.size(), std::vector<int>(inputs.size())});
    std::iota(last.inputs.begin(), last.inputs.end(), 0);
    partition.segments.push_back({source, {inputs.begin(), inputs.end()}});
  }
  return partition;
}

std::optional<Partition> partition_by_sizes(const Computation& source, std::span<const std::string> inputs) {
  const GraphData& graph = GraphData::of(source.graph);
  if (std::ranges::any_of(graph.nodes, needs_whole_graph) || source.contains<LoopBegin>() ||
      !graph.measurements.empty())
    return std::nullopt;

  RowNodes nodes(source);
  const std::vector<bool> is_in_branch = find_branch_nodes(source);
  for (int index = 0; index < graph.size(); ++index) {
    if (is_in_branch[index]) nodes.rows[index].clear();
  }
  // A branch comes last of all, so that each segment which may take it has a copy.
  std::vector<int> levels = levels_by_rows(graph, nodes);
  for (int index = 0; index < graph.size(); ++index) {
    if (is_in_branch[index]) levels[index] = INT_MAX;
  }

  Partition partition = Partitioner(source, inputs, std::move(nodes), std::move(levels)).run();
  int64_t planned_for_each_size = 0;
  for (const SegmentGraph& segment : partition.segments) {
    if (segment.row_axes == 0) planned_for_each_size += GraphData::of(segment.computation.graph).size();
  }
  const int64_t live_nodes = graph.size() - std::ranges::count(source.count_uses(), 0);
  return 2 * planned_for_each_size <= live_nodes ? std::optional(std::move(partition)) : std::nullopt;
}

}  // namespace lazuli
