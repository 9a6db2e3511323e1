#include "lazuli/train/optim/schedule.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "lazuli/train/optim/ranges.h"

namespace lazuli {
namespace {

absl::Status check_schedule(const Schedule& schedule) {
  if (schedule.warmup < 0) return invalid("the warm-up cannot have %d steps", schedule.warmup);
  if (schedule.steps && *schedule.steps < 1) return invalid("the decay cannot take %d steps", *schedule.steps);
  if (schedule.kind == Schedule::Kind::kStep) {
    return schedule.steps ? check_unit_interval("the factor", schedule.factor)
                          : invalid("a step schedule needs the number of steps between its drops");
  }
  if (schedule.kind == Schedule::Kind::kExponential)
    return check_positive("an exponential schedule's final rate", schedule.final_rate);
  return check_non_negative("the final rate", schedule.final_rate);
}

double decayed_rate(const Schedule& schedule, double rate, int64_t steps_done, int64_t length) {
  const double share = std::min(1.0, static_cast<double>(steps_done) / static_cast<double>(length));
  switch (schedule.kind) {
    case Schedule::Kind::kConstant:
      break;
    case Schedule::Kind::kStep:
      return rate * std::pow(schedule.factor, std::div(steps_done, length).quot);
    case Schedule::Kind::kLinear:
      return std::lerp(rate, schedule.final_rate, share);
    case Schedule::Kind::kCosine:
      return std::lerp(rate, schedule.final_rate, (1 - std::cos(std::numbers::pi * share)) / 2);
    case Schedule::Kind::kExponential:
      return std::pow(rate, 1 - share) * std::pow(schedule.final_rate, share);
  }
  return rate;
}

}  // namespace

absl::StatusOr<double> Schedule::rate_at(double rate, int64_t step, int64_t total_steps) const {
  LZ_RETURN_IF_ERROR(check_schedule(*this));
  if (step < 1) return invalid("steps count from 1, not %d", step);
  const double decayed = decayed_rate(*this, rate, step - 1, steps.value_or(std::max<int64_t>(total_steps, 1)));
  return step < warmup ? decayed * static_cast<double>(step) / static_cast<double>(warmup) : decayed;
}

}  // namespace lazuli
