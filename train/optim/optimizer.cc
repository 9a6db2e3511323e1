// The built-in optimisers. Their rules use only what a user's rule can use too.
#include "lazuli/train/optim/optimizer.h"

#include <cmath>

#include "lazuli/base/status.h"
#include "lazuli/ops/ops.h"
#include "lazuli/train/optim/ranges.h"

namespace lazuli {
namespace {

/// L2 regularisation: the weight decay is added to the gradient.
TensorRef penalized_gradient(const Update& update) {
  return update.weight_decay() == 0 ? update.gradient() : update.gradient() + update.weight_decay() * update.weight();
}

/// Decoupled weight decay, as in AdamW: the weight shrinks, and the gradient is left alone.
TensorRef decayed_weight(const Update& update) {
  return update.weight_decay() == 0 ? update.weight() : update.weight() * (1 - update.rate() * update.weight_decay());
}

struct Moments {
  double beta1;
  double beta2;
  double epsilon;
  TensorRef first;
  TensorRef second;
};

/// 1 - beta^step. A moving average that starts at 0 is too small by this factor.
double bias_correction(double beta, int64_t step) { return 1 - std::pow(beta, step); }

TensorRef corrected_rate(Update& update, double beta1) {
  return update.rate() * update.by_step("correction1", [=](int64_t step) { return 1 / bias_correction(beta1, step); });
}

/// What corrects the bias of the second moment's root.
TensorRef root_correction(Update& update, double beta2) {
  return update.by_step("correction2", [=](int64_t step) { return 1 / std::sqrt(bias_correction(beta2, step)); });
}

/// rate * m / (sqrt(v) + epsilon), where m and v are the moments with their bias corrected.
TensorRef adam_change(Update& update, const Moments& moments) {
  const TensorRef scale = root_correction(update, moments.beta2);
  return corrected_rate(update, moments.beta1) * moments.first / (sqrt(moments.second) * scale + moments.epsilon);
}

/// RAdam's variance rectification r_t, times the root of the second moment's bias correction. It is 0 while the second
/// moment is an average of too few steps, and the update is then plain momentum. In the usual notation, `limit` is
/// rho_infinity and `steps` is rho_t.
double rectification(double beta2, int64_t step) {
  constexpr double kFewest = 5;
  const double limit = 2 / (1 - beta2) - 1;
  const double correction = bias_correction(beta2, step);
  const double steps = limit - 2 * static_cast<double>(step) * std::pow(beta2, step) / correction;
  if (steps <= kFewest) return 0;
  return std::sqrt(correction * (steps - 4) * (steps - 2) * limit / ((limit - 4) * (limit - 2) * steps));
}

TensorRef radam_change(Update& update, const Moments& moments) {
  const TensorRef factor = update.by_step("rectification", std::bind_front(rectification, moments.beta2));

  // Where the factor is 0, the step is the first moment alone.
  const TensorRef adaptive = where(factor, factor / (sqrt(moments.second) + moments.epsilon), 1);
  return corrected_rate(update, moments.beta1) * moments.first * adaptive;
}

/// Makes an optimiser that keeps Adam's two moments of g = gradient(update):
///
///   m = beta1 * m + (1 - beta1) * g
///   v = beta2 * v + (1 - beta2) * g^2
///
/// The next weight is next(update, moments).
template <typename Settings>
Optimizer with_moments(const char* name, const Settings& settings, TensorRef (*gradient)(const Update&),
                       std::function<absl::StatusOr<TensorRef>(Update&, const Moments&)> next) {
  const auto rule = [=, next = std::move(next)](Update& update) -> absl::StatusOr<TensorRef> {
    LZ_RETURN_IF_ERROR(check_fraction("beta1", settings.beta1));
    LZ_RETURN_IF_ERROR(check_fraction("beta2", settings.beta2));
    LZ_RETURN_IF_ERROR(check_non_negative("epsilon", settings.epsilon));

    const auto average = [&](const std::string& state, double beta, const TensorRef& value) {
      return update.keep(state, beta * update.state(state) + (1 - beta) * value);
    };
    const TensorRef g = gradient(update);
    const TensorRef first = average("moment1", settings.beta1, g);
    const TensorRef second = average("moment2", settings.beta2, square(g));
    return next(update, {settings.beta1, settings.beta2, settings.epsilon, first, second});
  };

  // Without an epsilon, a weight whose gradient is 0 changes by 0 / 0.
  const bool may_divide_by_zero = settings.epsilon < std::numeric_limits<float>::min();
  return {.name = name,
          .rate = settings.rate,
          .weight_decay = settings.weight_decay,
          .rule = rule,
          .constants = {{"beta1", settings.beta1}, {"beta2", settings.beta2}, {"epsilon", settings.epsilon}},
          .check = may_divide_by_zero ? StepCheck::kNewValues : StepCheck::kSquaredGradient};
}

TensorRef plain_gradient(const Update& update) { return update.gradient(); }

}  // namespace

Sgd::operator Optimizer() const {
  constexpr double kMaxBoundedMomentum = 0.999;  // The velocity is then at most 1,000 gradients.
  const auto rule = [*this](Update& update) -> absl::StatusOr<TensorRef> {
    LZ_RETURN_IF_ERROR(check_fraction("momentum", momentum));
    TensorRef direction = penalized_gradient(update);
    if (momentum != 0) direction = update.keep("velocity", momentum * update.state("velocity") + direction);
    return update.weight() - update.rate() * direction;
  };
  return {.name = "sgd",
          .rate = rate,
          .weight_decay = weight_decay,
          .rule = rule,
          .constants = {{"momentum", momentum}},
          .check = momentum <= kMaxBoundedMomentum ? StepCheck::kGradient : StepCheck::kNewValues};
}

Adam::operator Optimizer() const {
  return with_moments("adam", *this, penalized_gradient, [](Update& update, const Moments& moments) {
    return update.weight() - adam_change(update, moments);
  });
}

AdamW::operator Optimizer() const {
  return with_moments("adamw", *this, plain_gradient, [](Update& update, const Moments& moments) {
    const TensorRef decayed = decayed_weight(update);
    return decayed - adam_change(update, moments);
  });
}

SparseAdam::operator Optimizer() const {
  Optimizer optimizer =
      with_moments("sparse-adam", *this, penalized_gradient, [](Update& update, const Moments& moments) {
        if (!update.is_by_rows()) return update.weight() - adam_change(update, moments);
        const TensorRef step_size = corrected_rate(update, moments.beta1) / root_correction(update, moments.beta2);
        return update.weight() - step_size * moments.first / (sqrt(moments.second) + moments.epsilon);
      });
  optimizer.is_lazy = true;
  return optimizer;
}

RAdam::operator Optimizer() const {
  return with_moments("radam", *this, penalized_gradient, [](Update& update, const Moments& moments) {
    return update.weight() - radam_change(update, moments);
  });
}

Ranger::operator Optimizer() const {
  const auto next = [*this](Update& update, const Moments& moments) -> absl::StatusOr<TensorRef> {
    if (period < 1) return invalid("the period must be at least 1, not %d", period);
    LZ_RETURN_IF_ERROR(check_unit_interval("the share", share));
    const TensorRef decayed = decayed_weight(update);
    const TensorRef fast = decayed - radam_change(update, moments);

    // Lookahead: every `period` steps the slow weights move towards the fast ones, and then replace them.
    const TensorRef slow = update.state("slow", update.weight());
    const TensorRef synchronizes =
        update.by_step("meets", [every = period](int64_t step) { return step % every == 0; });
    const TensorRef next_slow = where(synchronizes, slow + share * (fast - slow), slow);
    return where(synchronizes, update.keep("slow", next_slow), fast);
  };
  Optimizer optimizer = with_moments("ranger", *this, plain_gradient, next);
  optimizer.constants.insert({{"period", period}, {"share", share}});
  return optimizer;
}

BulletAdamW::operator Optimizer() const {
  Optimizer optimizer = with_moments("bullet-adamw", *this, plain_gradient, [](Update& update, const Moments& moments) {
    const TensorRef decayed = decayed_weight(update);
    return decayed - update.rate() * moments.first / (sqrt(moments.second) + moments.epsilon);
  });
  optimizer.clamp = clamp;
  optimizer.default_clamp = BulletAdamW().clamp;
  return optimizer;
}

}  // namespace lazuli
