#include "lazuli/train/step/parameter_update.h"

#include <cmath>

#include "lazuli/base/status.h"
#include "lazuli/base/text.h"
#include "lazuli/graph/graph_data.h"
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
        weight_(graph_.find(settings.name)),
        gradient_(std::move(gradient)),
        values_(values) {}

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
    return commit("keep", open.mapped(), value, "the next " + printable(name));
  }

  TensorRef by_step(const std::string& name, std::function<double(int64_t)> value) override {
    const absl::StatusOr<int> slot = values_.slot_of(name, std::move(value));
    return slot.ok() ? StepValues::node(graph_, *slot, weight_.dtype()) : fail("by_step", slot.status());
  }

  absl::Status apply() {
    LZ_ASSIGN_OR_RETURN(const TensorRef next, optimizer_.rule(*this));
    const TensorRef clamped = std::isinf(settings_.clamp) ? next : clamp(next, -settings_.clamp, settings_.clamp);
    commit("the next weight", weight_, clamped, "the next value");
    if (!pending_state_.empty())
      fail("state", invalid("keep() is never called for %s", quote(pending_state_.begin()->first)));
    return graph_.status();
  }

 private:
  TensorRef fail(const char* call, const absl::Status& cause) { return GraphData::of(graph_).fail(call, cause, {}); }

  TensorRef state_of(const std::string& name, const TensorType& type) {
    if (pending_state_.contains(name)) return pending_state_[name];
    const std::string full_name = name + '.' + settings_.name;
    if (graph_.find(std::string(kReservedPrefix) + full_name).valid())
      return fail("state", invalid("%s has been kept already, or its name is taken", quote(name)));
    if (type.shape.batched()) return fail("state", invalid("%s cannot have a batch", quote(name)));
    return pending_state_[name] = add_reserved_leaf(graph_, NodeKind::kState, full_name, type);
  }

  TensorRef commit(const char* call, const TensorRef& state, const TensorRef& value, const std::string& subject) {
    if (GraphData::of(graph_).resolve(call, {value, Caller()}) == kNoNode) return value;
    if (value.type() != state.type())
      return fail(call, invalid("%s is needed, not %s", state.type().to_string(), value.type().to_string()));
    const bool is_checked = check_for(optimizer_, settings_) == StepCheck::kNewValues && is_float(value.dtype());
    const bool is_masked = is_by_rows() && value.shape() == weight_.shape();
    const TensorRef next = is_masked ? where(gradient_.entries, value, state) : value;
    GraphData::commit(state, is_checked ? require_finite(next, subject + " of " + quote(settings_.name)) : next);
    return value;
  }

  const Optimizer& optimizer_;
  const TrainedParameter& settings_;
  Graph graph_;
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

absl::Status add_update(const Optimizer& optimizer, const TrainedParameter& parameter, const BatchGradient& gradient,
                        StepValues& values) {
  return within(optimizer.name, GraphUpdate(optimizer, parameter, gradient, values).apply());
}

}  // namespace lazuli
