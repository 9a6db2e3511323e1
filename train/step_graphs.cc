#include "lazuli/train/step_graphs.h"

#include <algorithm>
#include <cmath>

#include "lazuli/device/status.h"
#include "lazuli/device/text.h"
#include "lazuli/graph/all_reduce.h"
#include "lazuli/graph/graph_data.h"
#include "lazuli/ops/objective.h"
#include "lazuli/ops/ops.h"
#include "lazuli/train/parts.h"

namespace lazuli {
namespace {

TensorRef add_reserved_leaf(const Graph& graph, NodeKind kind, const std::string& name, const TensorType& type) {
  return GraphData::of(graph).append({.kind = kind, .type = type, .name = std::string(kReservedPrefix) + name});
}

/// One parameter's update. Mistakes of the rule become the graph's error.
class GraphUpdate final : public Update {
 public:
  GraphUpdate(const TrainedParameter& settings, TensorRef gradient, StepValues& values)
      : settings_(settings),
        graph_(gradient.graph()),
        weight_(graph_.find(settings.name)),
        gradient_(std::move(gradient)),
        values_(values) {}

  TensorRef weight() const override { return weight_; }
  TensorRef gradient() const override { return gradient_; }
  double weight_decay() const override { return settings_.weight_decay; }

  TensorRef rate() const override {
    const TensorRef rate = StepValues::node(graph_, StepValues::kRate, weight_.dtype());
    return settings_.rate_factor == 1 ? rate : rate * settings_.rate_factor;
  }

  TensorRef state(const std::string& name) override { return state_of(name, weight_.type()); }

  TensorRef state(const std::string& name, const TensorRef& start) override {
    const TensorRef is_first = StepValues::node(graph_, StepValues::kStartsState, weight_.dtype());
    return where(is_first, start, state_of(name, start.type()));
  }

  TensorRef keep(const std::string& name, const TensorRef& value) override {
    const auto open = unkept_.extract(name);
    if (open.empty()) return fail("keep", invalid("%s must follow one call of state() for it", quote(name)));
    return commit("keep", open.mapped(), value);
  }

  TensorRef by_step(const std::string& name, std::function<double(int64_t)> value) override {
    const absl::StatusOr<int> slot = values_.slot_of(name, std::move(value));
    return slot.ok() ? StepValues::node(graph_, *slot, weight_.dtype()) : fail("by_step", slot.status());
  }

  absl::Status apply(const Optimizer& optimizer) {
    LZ_ASSIGN_OR_RETURN(const TensorRef next, optimizer.rule(*this));
    commit("the next weight", weight_,
           std::isinf(settings_.clamp) ? next : clamp(next, -settings_.clamp, settings_.clamp));
    if (!unkept_.empty()) fail("state", invalid("keep() is never called for %s", quote(unkept_.begin()->first)));
    return graph_.status();
  }

 private:
  TensorRef fail(const char* call, const absl::Status& cause) { return GraphData::of(graph_).fail(call, cause, {}); }

  TensorRef state_of(const std::string& name, const TensorType& type) {
    if (unkept_.contains(name)) return unkept_[name];
    const std::string full_name = name + '.' + settings_.name;
    if (graph_.find(std::string(kReservedPrefix) + full_name).valid())
      return fail("state", invalid("%s has been kept already, or its name is taken", quote(name)));
    if (type.shape.batched()) return fail("state", invalid("%s cannot have a batch", quote(name)));
    return unkept_[name] = add_reserved_leaf(graph_, NodeKind::kState, full_name, type);
  }

  TensorRef commit(const char* call, const TensorRef& state, const TensorRef& value) {
    if (GraphData::of(graph_).resolve(call, {value, Caller()}) == kNoNode) return value;
    if (value.type() != state.type())
      return fail(call, invalid("%s is needed, not %s", state.type().to_string(), value.type().to_string()));
    GraphData::commit(state, value);
    return value;
  }

  const TrainedParameter& settings_;
  Graph graph_;
  TensorRef weight_;
  TensorRef gradient_;
  StepValues& values_;
  std::map<std::string, TensorRef> unkept_;
};

absl::StatusOr<TensorRef> add_checked_objective(const Graph& graph) {
  LZ_ASSIGN_OR_RETURN(TensorRef objective, add_objective(graph));
  GraphData::of(graph).name_internally(kObjectiveName, require_finite(objective, "the objective"));
  return objective;
}

/// The gradients of the parts up to this one, each weighted by its share. The earlier ones' are leaves of `kind`.
std::vector<TensorRef> add_gradient_sums(const TensorRef& objective, const std::vector<TrainedParameter>& trained,
                                         NodeKind kind) {
  const Graph graph = objective.graph();
  const TensorRef weighted = objective * StepValues::node(graph, StepValues::kShare, objective.dtype());
  std::vector<TensorRef> sums;
  for (const TrainedParameter& parameter : trained) {
    const TensorRef weight = graph.find(parameter.name);
    const TensorRef earlier = add_reserved_leaf(graph, kind, "gradient_sum." + parameter.name, weight.type());
    const TensorRef carried = where(StepValues::node(graph, StepValues::kCarries, weight.dtype()), earlier, 0);
    sums.push_back(carried + gradient(weighted, weight));
    if (kind == NodeKind::kState) GraphData::commit(earlier, sums.back());
  }
  return sums;
}

/// As PyTorch's clip_grad_norm_.
void clip_together(std::vector<TensorRef>& gradients, double largest_norm, DType dtype) {
  TensorRef squares;
  for (const TensorRef& gradient : gradients) {
    const TensorRef own = sum(reshape(square(cast(gradient, dtype)), {gradient.shape().elements()}), {0});
    squares = squares.valid() ? squares + own : own;
  }
  const TensorRef factor = minimum(largest_norm / (require_finite(sqrt(squares), "the gradients' norm") + 1e-6), 1);
  for (TensorRef& gradient : gradients) gradient = gradient * cast(factor, gradient.dtype());
}

}  // namespace

absl::StatusOr<Graph> with_chosen_loss(const Graph& graph, const TrainerOptions& options) {
  Graph copy = graph.clone();
  if (options.loss.empty()) return copy;
  const TensorRef loss = copy.find(options.loss);
  if (!loss.valid()) return error(absl::StatusCode::kNotFound, "the graph has no tensor %s", quote(options.loss));
  copy.set_loss({loss, Caller()});
  return copy;
}

absl::StatusOr<StepGraphs> build_step_graphs(const Graph& graph, const Optimizer& optimizer,
                                             const TrainerOptions& options,
                                             const std::vector<TrainedParameter>& trained, StepValues& values) {
  StepGraphs graphs;
  LZ_ASSIGN_OR_RETURN(graphs.last, with_chosen_loss(graph, options));
  GraphData& last = GraphData::of(graphs.last);
  LZ_ASSIGN_OR_RETURN(const TensorRef objective, add_checked_objective(graphs.last));
  values.add_input_to(graphs.last);

  std::vector<TensorRef> gradients;
  const bool has_ranks = options.group.size() > 1;
  if (options.parts > 1 || has_ranks) LZ_RETURN_IF_ERROR(check_divisible(last, {last.loss}));
  if (options.parts > 1) {
    graphs.earlier = graphs.last.clone();
    add_gradient_sums(GraphData::of(*graphs.earlier).ref(GraphData::node_of(objective)), trained, NodeKind::kState);
    gradients = add_gradient_sums(objective, trained, NodeKind::kInput);
  } else {
    for (const TrainedParameter& parameter : trained) {
      const TensorRef own = gradient(objective, graphs.last.find(parameter.name));
      gradients.push_back(has_ranks ? own * StepValues::node(graphs.last, StepValues::kShare, own.dtype()) : own);
    }
  }
  if (has_ranks) std::ranges::transform(gradients, gradients.begin(), all_reduce);
  if (options.clip_norm && !gradients.empty()) clip_together(gradients, *options.clip_norm, objective.dtype());
  for (size_t i = 0; i < trained.size(); ++i)
    LZ_RETURN_IF_ERROR(within(optimizer.name, GraphUpdate(trained[i], gradients[i], values).apply(optimizer)));
  // Only here, so that a step in which a part fails changes nothing.
  last.keeps_statistics = true;
  last.group = options.group;
  return graphs;
}

}  // namespace lazuli
