#include "lazuli/train/update_rules.h"

#include <cmath>
#include <string>

#include "lazuli/device/status.h"
#include "lazuli/graph/graph_data.h"
#include "lazuli/ops/ops.h"

namespace lazuli {
namespace {

/// What an update rule is written with, for the parameters of one type.
class Step {
 public:
  Step(const TensorRef& objective, const TensorRef& rate, DType dtype)
      : objective_(objective), rate_(cast(rate, dtype)), graph_(*GraphData::of(objective)) {}

  const TensorRef& rate() const { return rate_; }
  TensorRef gradient_of(const TensorRef& weight) const { return gradient(objective_, weight); }

  std::vector<TensorRef> weights() const {
    std::vector<TensorRef> all = objective_.graph().parameters();
    std::erase_if(
        all, [&](const TensorRef& parameter) { return !parameter.trainable() || parameter.dtype() != rate_.dtype(); });
    return all;
  }

  /// Declares state that starts at zero and goes to next(state) each step, and returns that new value.
  /// A checkpoint holds it as lazuli.NAME.
  template <typename Next>
  TensorRef advance(const std::string& name, const Shape& shape, Next next) {
    const TensorRef state = graph_.append(
        {.kind = NodeKind::kState, .type = {rate_.dtype(), shape}, .name = std::string(kReservedPrefix) + name});
    TensorRef value = next(state);
    assign(state, value);
    return value;
  }

  void assign(const TensorRef& state, const TensorRef& value) {
    graph_.updates.push_back({GraphData::node_of(state), GraphData::node_of(value)});
  }

 private:
  TensorRef objective_;
  TensorRef rate_;
  GraphData& graph_;
};

void add_rule(const Sgd& sgd, Step& step) {
  for (const TensorRef& weight : step.weights()) {
    TensorRef direction = step.gradient_of(weight);
    if (sgd.weight_decay != 0) direction = direction + sgd.weight_decay * weight;
    if (sgd.momentum != 0) {
      direction = step.advance("velocity." + weight.name(), weight.shape(),
                               [&](const TensorRef& velocity) { return sgd.momentum * velocity + direction; });
    }
    step.assign(weight, weight - step.rate() * direction);
  }
}

void add_rule(const AdamW& adam, Step& step) {
  const auto average = [&](const std::string& name, double beta, const TensorRef& value) {
    return step.advance(name, value.shape(), [&](const TensorRef& old) { return beta * old + (1 - beta) * value; });
  };
  // The bias correction 1 - beta^t is the same average of ones, which unlike a power does not cancel in f32.
  const DType dtype = step.rate().dtype();
  const TensorRef one = step.rate().graph().constant(1, dtype);
  const TensorRef step_size = step.rate() / average(std::string("correction1.") + name_of(dtype), adam.beta1, one);
  const TensorRef scale = 1 / sqrt(average(std::string("correction2.") + name_of(dtype), adam.beta2, one));
  const TensorRef kept = 1 - step.rate() * adam.weight_decay;
  for (const TensorRef& weight : step.weights()) {
    const TensorRef gradient = step.gradient_of(weight);
    const TensorRef first = average("moment1." + weight.name(), adam.beta1, gradient);
    const TensorRef second = average("moment2." + weight.name(), adam.beta2, square(gradient));
    step.assign(weight, weight * kept - step_size * first / (sqrt(second) * scale + adam.epsilon));
  }
}

absl::Status check_size(const char* name, double value) {
  return value >= 0 && std::isfinite(static_cast<float>(value))
             ? absl::OkStatus()
             : invalid("%s must be finite and at least 0, not %g", name, value);
}

absl::Status check_fraction(const char* name, double value) {
  return value >= 0 && value < 1 ? absl::OkStatus() : invalid("%s must be at least 0 and below 1, not %g", name, value);
}

absl::Status check_own_settings(const Sgd& sgd) { return check_fraction("momentum", sgd.momentum); }

absl::Status check_own_settings(const AdamW& adam) {
  LZ_RETURN_IF_ERROR(check_fraction("beta1", adam.beta1));
  LZ_RETURN_IF_ERROR(check_fraction("beta2", adam.beta2));
  return check_size("epsilon", adam.epsilon);
}

}  // namespace

const char* name_of(const Optimizer& optimizer) { return std::holds_alternative<Sgd>(optimizer) ? "sgd" : "adamw"; }

absl::Status check_rate(double rate) { return check_size("the rate", rate); }

absl::Status check_settings(const Optimizer& optimizer) {
  const auto check = [](const auto& settings) {
    LZ_RETURN_IF_ERROR(check_rate(settings.rate));
    LZ_RETURN_IF_ERROR(check_size("the weight decay", settings.weight_decay));
    return check_own_settings(settings);
  };
  return within(name_of(optimizer), std::visit(check, optimizer));
}

void add_updates(const Optimizer& optimizer, const TensorRef& objective, const TensorRef& rate) {
  for (const DType dtype : {DType::kF32, DType::kF64}) {
    Step step(objective, rate, dtype);
    if (!step.weights().empty()) std::visit([&](const auto& settings) { add_rule(settings, step); }, optimizer);
  }
}

}  // namespace lazuli
