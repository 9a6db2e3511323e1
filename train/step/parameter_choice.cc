#include "lazuli/train/step/parameter_choice.h"

#include <algorithm>
#include <set>

#include "lazuli/base/platform/file.h"
#include "lazuli/base/status.h"
#include "lazuli/base/text.h"
#include "lazuli/graph/basic_operations.h"
#include "lazuli/graph/graph_data.h"
#include "lazuli/ops/nn/composites.h"
#include "lazuli/train/step/weight_limits.h"

namespace lazuli {
namespace {

/// A name matches itself, even if it has brackets.
bool matches(const std::string& pattern, const std::string& name) {
  return !name.empty() && (pattern == name || platform::matches_wildcards(pattern, name));
}

/// A tied weight has a name in each module that uses it. The second name is either its alias, or the name of an
/// identity node that reads it. This returns, for each node, whether `pattern` matches such a name.
std::vector<bool> matched_by_second_name(const GraphData& graph, const std::string& pattern) {
  const auto is_match = [&](const std::string& name) { return name.ends_with(".weight") && matches(pattern, name); };
  std::vector<bool> matched(graph.size());
  for (int index = 0; index < graph.size(); ++index) {
    const Node& node = graph.nodes[index];
    if (is_a<Identity>(node) && is_match(node.name)) matched[node.inputs[0]] = true;
    // An alias that is another's name shows only that the two were stored once.
    if (is_match(node.imported.alias) && !graph.named.contains(node.imported.alias)) matched[index] = true;
  }
  return matched;
}

/// The parameters whose names match, or if there are none, those whose aliases do.
absl::StatusOr<std::vector<int>> parameters_matching(const GraphData& graph, const std::string& pattern) {
  const std::vector<bool> by_second_name = matched_by_second_name(graph, pattern);
  std::vector<int> by_name;
  std::vector<int> by_alias;
  for (int index = 0; index < graph.size(); ++index) {
    const Node& node = graph.nodes[index];
    if (node.kind != NodeKind::kParameter) continue;
    if (matches(pattern, node.name) || by_second_name[index]) by_name.push_back(index);
    if (matches(pattern, node.imported.alias)) by_alias.push_back(index);
  }
  if (by_name.empty() && by_alias.empty())
    return error(absl::StatusCode::kNotFound, "no parameter matches %s", quote(pattern));
  return by_name.empty() ? by_alias : by_name;
}

/// For each node, whether a gradient of `loss` can reach it. Without a loss, which is reported later, all count.
std::vector<bool> reached_by_gradient(const GraphData& graph, int loss) {
  std::vector<bool> reached(graph.size(), loss == kNoNode);
  if (loss != kNoNode) reached[loss] = true;
  for (int index = loss; index >= 0; --index) {
    const Node& node = graph.nodes[index];
    if (!reached[index] || !is_float(node.type.dtype) || is_a<StopGradient>(node)) continue;
    for (const int input : node.inputs) reached[input] = true;
  }
  return reached;
}

/// Decides which frozen parameters a pattern may unfreeze.
class Unfreezing {
 public:
  Unfreezing(const Graph& graph, const TrainerOptions& options, std::vector<bool> is_chosen)
      : graph_(GraphData::of(graph)),
        is_chosen_(std::move(is_chosen)),
        is_reached_(reached_by_gradient(
            graph_, GraphData::node_of(options.loss.empty() ? graph.loss() : graph.find(options.loss)))) {
    for (const Node& node : graph_.nodes) {
      const auto* const norm = operation_as<BatchNorm>(node);
      if (norm == nullptr) continue;
      auto& statistics = norm->options().frozen_statistics ? kept_statistics_ : moving_statistics_;
      statistics.insert({node.inputs[BatchNorm::kRunningMean], node.inputs[BatchNorm::kRunningVariance]});
    }
  }

  /// Says why the parameter at `index` cannot be unfrozen, or returns null if it can.
  const char* obstacle(int index) const {
    const Node& node = graph_.nodes[index];
    if (node.trainable) return nullptr;
    if (moving_statistics_.contains(index)) return "is a running statistic, which each step moves itself";
    if (node.imported.is_folded) return "was folded into the graph when the model was imported";
    if (node.name.starts_with(kComputedConstantPrefix)) return "was computed when the model was imported";
    if (!is_reached_[index]) return "gets no gradient from the loss";
    return is_chosen_[index] ? nullptr : "is not among the parameters that were chosen for training";
  }

  /// Those of `matched` that `pattern` unfreezes. A pattern for a whole module must not train that module's masks and
  /// statistics, so constants count only where it matches nothing else.
  absl::StatusOr<std::vector<int>> among(std::vector<int> matched, const std::string& pattern) const {
    const auto is_constant = [&](int index) {
      const Node& node = graph_.nodes[index];
      return node.imported.frozen_as == FrozenAs::kConstant || (!node.trainable && kept_statistics_.contains(index));
    };
    if (!std::ranges::all_of(matched, is_constant)) std::erase_if(matched, is_constant);

    const int first = matched[0];
    std::erase_if(matched, [&](int index) { return obstacle(index) != nullptr; });
    if (!matched.empty()) return matched;
    return invalid("%s unfreezes nothing: %s %s", quote(pattern), quote(graph_.nodes[first].name), obstacle(first));
  }

 private:
  const GraphData& graph_;
  std::vector<bool> is_chosen_;
  std::vector<bool> is_reached_;
  std::set<int> moving_statistics_;
  std::set<int> kept_statistics_;
};

}  // namespace

absl::StatusOr<ParameterChoice> choose_parameters(const Graph& graph, const TrainerOptions& options) {
  const GraphData& data = GraphData::of(graph);
  std::vector<bool> is_chosen(data.size(), options.parameters.empty());
  for (const std::string& pattern : options.parameters) {
    LZ_ASSIGN_OR_RETURN(const std::vector<int> matched, parameters_matching(data, pattern));
    for (const int index : matched) is_chosen[index] = true;
  }

  ParameterChoice choice;
  const Unfreezing unfreezing(graph, options, is_chosen);
  std::vector<std::optional<bool>> frozen(data.size());
  for (const ParameterSettings& settings : options.settings) {
    std::vector<std::string>& names = choice.matches.emplace_back();
    if (clamps_computed_tensor(data, settings)) continue;

    LZ_ASSIGN_OR_RETURN(std::vector<int> matched, parameters_matching(data, settings.pattern));
    if (settings.frozen == false) {
      LZ_ASSIGN_OR_RETURN(matched, unfreezing.among(matched, settings.pattern));
    }
    for (const int index : matched) {
      names.push_back(data.nodes[index].name);
      if (settings.frozen) frozen[index] = settings.frozen;
    }
  }

  for (int index = 0; index < data.size(); ++index) {
    const Node& node = data.nodes[index];
    if (node.kind != NodeKind::kParameter) continue;
    if (is_chosen[index] && !frozen[index].value_or(!node.trainable)) choice.trained.push_back(node.name);
    const bool is_undecided = !frozen[index].has_value() && unfreezing.obstacle(index) == nullptr;
    if (node.imported.frozen_as == FrozenAs::kDoubtful && is_undecided) choice.doubtful.push_back(node.name);
  }
  return choice;
}

}  // namespace lazuli
