#include "lazuli/train/step/parameter_update.h"

#include <cmath>
#include <deque>

#include "lazuli/base/status.h"
#include "lazuli/base/text.h"
#include "lazuli/graph/graph_data.h"
#include "lazuli/ops/elementwise/cast.h"
#include "lazuli/ops/elementwise/compare.h"
#include "lazuli/ops/loss/objective.h"
#include "lazuli/ops/ops.h"
#include "lazuli/train/step/accumulation.h"

namespace lazuli {
namespace {

/// A limit on the gradient keeps the new values finite only if the settings are of an ordinary size.
StepCheck check_for(const Optimizer& optimizer, const TrainedParameter& parameter) {
  constexpr double kMaxOrdinary = 10;
  const double rate = optimizer.rate * parameter.rate_factor;
  const double decay = parameter.weight_decay;
  const bool is_ordinary = rate <= kMaxOrdinary && decay <= kMaxOrdinary && rate * decay <= 1;
  return is_ordinary ? optimizer.check : StepCheck::kNewValues;
}

/// Builds one parameter's update. A mistake in the rule becomes the graph's error.
class GraphUpdate final : public Update {
 public:
  GraphUpdate(const Optimizer& optimizer, const TrainedParameter& settings, BatchGradient gradient, StepValues& values)
      : optimizer_(optimizer),
        settings_(settings),
        graph_(gradient.values.graph()),
        parameter_(graph_.find(settings.name)),
        weight_(parameter_),
        gradient_(std::move(gradient)),
        values_(values) {
    if (!is_narrow(parameter_.dtype())) return;
    // Small updates would be lost in a narrow parameter, so the optimiser works on a wide copy in its state. That
    // counts only where the parameter is what it rounds to, so a parameter that has been set in between is followed.
    const DType wide = widened(parameter_.dtype());
    master_ = add_reserved_leaf(graph_, NodeKind::kState, "master." + settings.name, {wide, parameter_.shape()});
    weight_ = where(equal(cast(master_, parameter_.dtype()), parameter_), master_, cast(parameter_, wide));
  }

  int parameter_node() const { return GraphData::node_of(parameter_); }

  TensorRef weight() const override { return weight_; }
  TensorRef gradient() const override { return gradient_.values; }
  bool is_by_rows() const override { return gradient_.entries.valid(); }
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
    const auto open = pending_state_.extract(name);
    if (open.empty()) return fail("keep", invalid("%s must follow one call of state() for it", quote(name)));
    const TensorRef& state = open.mapped();
    if (!check_type("keep", state, value)) return GraphData::of(graph_).ref(kNoNode);
    commit(state, in_present_rows(state, value), "the next " + printable(name));
    return value;
  }

  TensorRef by_step(const std::string& name, std::function<double(int64_t)> value) override {
    const absl::StatusOr<int> slot = values_.slot_of(name, std::move(value));
    return slot.ok() ? StepValues::node(graph_, *slot, weight_.dtype()) : fail("by_step", slot.status());
  }

  /// Applies the rule, the parameter's clamp, and those of `limits` that are on this weight alone.
  absl::StatusOr<TensorRef> next_weight(const std::vector<WeightLimit>& limits) {
    claim_new_nodes();
    LZ_ASSIGN_OR_RETURN(TensorRef next, optimizer_.rule(*this));
    if (!pending_state_.empty())
      fail("state", invalid("keep() is never called for %s", quote(pending_state_.begin()->first)));
    check_type("the next weight", weight_, next);
    LZ_RETURN_IF_ERROR(graph_.status());

    if (const double bound = settings_.clamp; !std::isinf(bound)) {
      const TensorRef clamped = clamp(next, -bound, bound);
      next = settings_.has_default_clamp ? where(abs(weight_) > bound, next, clamped) : clamped;
    }
    for (const WeightLimit& limit : limits) {
      if (limit.weight == parameter_node() && limit.other_terms.empty()) next = clamp(next, limit.low, limit.high);
    }
    return in_present_rows(weight_, next);
  }

  /// Applies the rest of `limits` that change this weight, and commits its value among `next`.
  void commit_weight(const std::vector<WeightLimit>& limits, std::map<int, TensorRef>& next) {
    claim_new_nodes();
    const int node = parameter_node();
    for (const WeightLimit& limit : limits) {
      if (limit.weight == node && !limit.other_terms.empty()) limit_sum(limit, next);
    }
    if (!master_.valid()) return commit(parameter_, next.at(node), "the next value");
    GraphData::commit(master_, next.at(node));
    GraphData::commit(parameter_, require_finite(cast(next.at(node), parameter_.dtype()),
                                                 "the next value of " + quote(settings_.name)));
  }

 private:
  TensorRef fail(const char* call, const absl::Status& cause) { return GraphData::of(graph_).fail(call, cause, {}); }

  TensorRef state_of(const std::string& name, const TensorType& type) {
    if (pending_state_.contains(name)) return pending_state_[name];
    const std::string full_name = name + '.' + settings_.name;
    if (graph_.find(std::string(kReservedPrefix) + full_name).valid())
      return fail("state", invalid("%s has been kept already, or its name is taken", quote(name)));
    if (!type.shape.is_fixed()) return fail("state", invalid("%s cannot have a batch", quote(name)));
    return pending_state_[name] = add_reserved_leaf(graph_, NodeKind::kState, full_name, type);
  }

  void claim_new_nodes() { GraphData::of(graph_).subject_of_new_nodes = {settings_.name, Subject::Part::kUpdate}; }

  /// Whether `value` can replace `state`. If not, the graph has an error.
  bool check_type(const char* call, const TensorRef& state, const TensorRef& value) {
    if (GraphData::of(graph_).resolve(call, {value, Caller()}) == kNoNode) return false;
    if (value.type() == state.type()) return true;
    fail(call, invalid("%s is needed, not %s", state.type().to_string(), value.type().to_string()));
    return false;
  }

  /// Under a lazy optimiser, the rows that are not in the batch keep their `state`.
  TensorRef in_present_rows(const TensorRef& state, const TensorRef& value) const {
    return is_by_rows() && value.shape() == weight_.shape() ? where(gradient_.entries, value, state) : value;
  }

  void commit(const TensorRef& state, const TensorRef& next, const std::string& subject) const {
    const bool is_checked = check_for(optimizer_, settings_) == StepCheck::kNewValues && is_float(next.dtype());
    GraphData::commit(state, is_checked ? require_finite(next, subject + " of " + quote(settings_.name)) : next);
  }

  const Optimizer& optimizer_;
  const TrainedParameter& settings_;
  Graph graph_;
  TensorRef parameter_;
  /// Only for a narrow parameter.
  TensorRef master_;
  TensorRef weight_;
  BatchGradient gradient_;
  StepValues& values_;
  /// The state tensors that the rule has read, and has not yet called keep() for.
  std::map<std::string, TensorRef> pending_state_;
};

}  // namespace

double gradient_limit(const Optimizer& optimizer, const TrainedParameter& parameter, DType dtype) {
  constexpr int kHeadroomBits = 18;
  const int overflow_bits = traits_of(dtype).max_exponent;
  const StepCheck check = check_for(optimizer, parameter);
  if (check == StepCheck::kNewValues) return INFINITY;
  return std::ldexp(1, check == StepCheck::kSquaredGradient ? overflow_bits / 2 : overflow_bits - kHeadroomBits);
}

absl::Status add_updates(const Optimizer& optimizer, const std::vector<TrainedParameter>& trained,
                         const std::vector<BatchGradient>& gradients, const std::vector<WeightLimit>& limits,
                         StepValues& values) {
  if (trained.empty()) return absl::OkStatus();

  // A limit on a sum needs the next values of all its terms, so those are found before any is committed.
  std::deque<GraphUpdate> updates;
  std::map<int, TensorRef> next;
  for (size_t i = 0; i < trained.size(); ++i) {
    GraphUpdate& update = updates.emplace_back(optimizer, trained[i], gradients[i], values);
    LZ_ASSIGN_OR_RETURN(next[update.parameter_node()], within(optimizer.name, update.next_weight(limits)));
  }
  for (GraphUpdate& update : updates) update.commit_weight(limits, next);

  const Graph graph = gradients[0].values.graph();
  GraphData::of(graph).subject_of_new_nodes = {};
  return within(optimizer.name, graph.status());
}

}  // namespace lazuli
