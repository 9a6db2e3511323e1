#include "lazuli/train/step/weight_limits.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "lazuli/base/status.h"
#include "lazuli/base/text.h"
#include "lazuli/compiler/rewrite/graph_rewriter.h"
#include "lazuli/compiler/rewrite/operation_patterns.h"
#include "lazuli/graph/basic_operations.h"
#include "lazuli/ops/ops.h"

namespace lazuli {
namespace {

/// The least and the greatest value that may be exported.
std::pair<double, double> exportable_range(const ExportedTensor& tensor) {
  // The ends of an i32 have more digits than an f32, which could round them outwards. So they are moved in a little.
  constexpr std::array<double, 4> kGreatest = {INT8_MAX, INT16_MAX, INT32_MAX - 1024, INFINITY};
  const double greatest = kGreatest[static_cast<size_t>(tensor.type)];
  const auto [low, high] = std::minmax({-(greatest + 1) / tensor.multiplier, greatest / tensor.multiplier});
  const double limit = tensor.limit.value_or(INFINITY);
  return {std::max(low, -limit), std::min(high, limit)};
}

/// Whether each element of the node is an element of one of its inputs, perhaps rounded.
bool only_passes_values_on(const Node& node) {
  const auto* const unary = operation_as<Unary>(node);
  return is_a<Identity, StopGradient, Reshape, Transpose, Concat, Repeat, Slice>(node) ||
         (unary != nullptr && unary->kind() == UnaryKind::kFakeQuantize);
}

class LimitFinder {
 public:
  LimitFinder(const GraphData& graph, const std::vector<TrainedParameter>& trained)
      : graph_(graph), changes_(graph.size()), needs_input_(graph.size()) {
    for (const TrainedParameter& parameter : trained) changes_[graph.named.at(parameter.name)] = true;
    for (int index = 0; index < graph.size(); ++index) {
      needs_input_[index] = graph.nodes[index].kind == NodeKind::kInput;
      for (const int input : graph.nodes[index].inputs) {
        changes_[index] = changes_[index] || changes_[input];
        needs_input_[index] = needs_input_[index] || needs_input_[input];
      }
    }
  }

  absl::Status add(const std::string& name, double low, double high) {
    if (std::isinf(low) && std::isinf(high)) return absl::OkStatus();
    const int root = graph_.named.at(name);
    if (needs_input_[root]) return invalid("it depends on an input, and so is no weight");

    std::set<int, std::greater<>> pending = {root};
    for (const int index : pending) {  // An input comes before its reader, so the loop reaches what it adds.
      const Node& node = graph_.nodes[index];
      if (!changes_[index]) continue;
      if (only_passes_values_on(node)) {
        pending.insert(node.inputs.begin(), node.inputs.end());
      } else {
        LZ_RETURN_IF_ERROR(add_for_sum(index, low, high));
      }
    }
    return absl::OkStatus();
  }

  std::vector<WeightLimit> limits() && { return std::move(limits_); }

 private:
  /// The terms that the node adds up, or the node itself if it is no sum. Only a few additions are taken apart.
  std::vector<int> terms_of(int sum) const {
    constexpr size_t kMaxTerms = 16;
    std::vector<int> terms = {sum};
    for (size_t i = 0; i < terms.size() && terms.size() < kMaxTerms;) {
      const Node& node = graph_.nodes[terms[i]];
      if (is_addition(node) || is_a<Identity>(node)) {
        terms[i] = node.inputs[0];
        terms.insert(terms.end(), node.inputs.begin() + 1, node.inputs.end());
      } else {
        ++i;
      }
    }
    return terms;
  }

  absl::Status add_for_sum(int sum, double low, double high) {
    std::vector<int> terms = terms_of(sum);
    const auto weight = std::ranges::find_if(terms, [&](int term) {
      const Node& node = graph_.nodes[term];
      return node.kind == NodeKind::kParameter && changes_[term] && node.type == graph_.nodes[sum].type;
    });
    if (weight != terms.end()) {
      const int parameter = *weight;
      terms.erase(weight);
      if (!graph_.ancestors(terms)[parameter]) {
        limits_.push_back({parameter, terms, low, high});
        return absl::OkStatus();
      }
    }
    return invalid(
        "training cannot keep it from %g to %g. It has to be a parameter, or the sum of other terms and a parameter "
        "of its shape that is not frozen",
        low, high);
  }

  const GraphData& graph_;
  /// For each node, whether it depends on a trained parameter, and whether on an input.
  std::vector<bool> changes_;
  std::vector<bool> needs_input_;
  std::vector<WeightLimit> limits_;
};

/// The sum of `terms` as the next step will compute it.
TensorRef next_sum(GraphData& graph, const std::vector<int>& terms, std::map<int, TensorRef> next) {
  const std::vector<bool> is_needed = graph.ancestors(terms);
  for (int index = 0; index < std::ssize(is_needed); ++index) {
    if (!is_needed[index] || next.contains(index)) continue;
    std::vector<TensorRef> inputs;
    for (const int input : graph.nodes[index].inputs) inputs.push_back(next.at(input));
    next[index] = graph.nodes[index].operation == nullptr || inputs.empty() ? graph.ref(index)
                                                                            : with_inputs(graph.ref(index), inputs);
  }

  TensorRef sum;
  for (const int term : terms) sum = sum.valid() ? sum + next.at(term) : next.at(term);
  return sum;
}

}  // namespace

bool clamps_computed_tensor(const GraphData& graph, const ParameterSettings& settings) {
  const auto named = graph.named.find(settings.pattern);
  const bool only_clamps =
      settings.clamp && settings == ParameterSettings{.pattern = settings.pattern, .clamp = settings.clamp};
  if (!only_clamps || named == graph.named.end()) return false;

  // An identity may be the second name of a tied weight, which patterns match.
  const Node& node = graph.nodes[named->second];
  const bool is_second_name = is_a<Identity>(node) && graph.nodes[node.inputs[0]].kind == NodeKind::kParameter;
  return node.kind == NodeKind::kOperation && !is_second_name;
}

absl::StatusOr<std::vector<WeightLimit>> find_weight_limits(const GraphData& graph, const TrainerOptions& options,
                                                            const std::vector<TrainedParameter>& trained) {
  std::map<std::string, double> clamps;  // A later one overrides an earlier one.
  for (const ParameterSettings& settings : options.settings) {
    if (clamps_computed_tensor(graph, settings)) clamps[settings.pattern] = *settings.clamp;
  }

  LimitFinder finder(graph, trained);
  for (const auto& [name, clamp] : clamps) {
    const absl::Status status =
        clamp > 0 ? finder.add(name, -clamp, clamp) : invalid("it must be above 0, not %g", clamp);
    LZ_RETURN_IF_ERROR(within("the clamp on " + quote(name), status));
  }
  for (const ExportedTensor& tensor : graph.export_layout.tensors) {
    const auto [low, high] = exportable_range(tensor);
    LZ_RETURN_IF_ERROR(within("the export of " + quote(tensor.name), finder.add(tensor.name, low, high)));
  }
  return std::move(finder).limits();
}

void limit_sum(const WeightLimit& limit, std::map<int, TensorRef>& next) {
  TensorRef& weight = next.at(limit.weight);
  // The other terms are read only once, so that a repeated factoriser needs no memory. Within the limit this adds 0.
  const TensorRef sum = weight + next_sum(*GraphData::of(weight), limit.other_terms, next);
  weight = weight + (clamp(sum, limit.low, limit.high) - sum);
}

}  // namespace lazuli
