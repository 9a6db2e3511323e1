#include "lazuli/train/run_settings.h"

#include "lazuli/base/status.h"
#include "lazuli/train/data/batch_kinds.h"

namespace lazuli {

RateSchedule effective_schedule(const Schedule& schedule, const RunLength& whole_run) {
  RateSchedule effective = {.kind = schedule.kind, .warmup = schedule.warmup};
  if (schedule.kind == Schedule::Kind::kConstant) return effective;

  effective.target = schedule.kind == Schedule::Kind::kStep ? schedule.factor : schedule.final_rate;
  effective.length = schedule.steps ? RunLength{.count = *schedule.steps} : whole_run;
  return effective;
}

absl::StatusOr<RunSettings> run_settings(const Trainer& trainer, const Data& data, const FitOptions& options) {
  const Optimizer& optimizer = trainer.optimizer();
  const RunLength length = {.count = options.steps.value_or(options.epochs), .is_in_epochs = !options.steps};
  const auto* const source = std::get_if<std::shared_ptr<const DataSource>>(&data);

  SampleOrder order;
  if (options.shuffle) order.seed = options.seed;
  if (options.shuffle && source != nullptr) order.shuffle_buffer = options.shuffle_buffer;

  RunSettings settings = {{"batch", options.batch},
                          {"order", order},
                          {"rate", std::optional(optimizer.rate)},
                          {"schedule", effective_schedule(options.schedule.value_or(Schedule()), length)},
                          {"weight_decay", std::optional(optimizer.weight_decay)},
                          {"clamp", std::optional(optimizer.clamp)},
                          {"clip_norm", trainer.options().clip_norm},
                          {"parameters", ParameterRules{trainer.options().parameters, trainer.options().settings}}};
  if (const DType precision = trainer.options().precision; precision != DType::kF32)
    settings[kPrecisionSetting] = name_of(precision);
  for (const auto& [name, value] : optimizer.constants) settings["optimizer." + name] = std::optional(value);
  LZ_ASSIGN_OR_RETURN(settings["data"], within("training data", identity_of(data, inputs_in(data, trainer.program()))));

  // The length of a run may change when it is resumed, unless something is spread over it.
  if (source != nullptr) {
    if ((*source)->follows_progress()) settings["length"] = length;
    if ((*source)->is_random()) settings["data_seed"] = std::to_string(options.seed);
    for (const auto& [name, value] : (*source)->settings()) settings["source." + name] = value;
  }
  return settings;
}

}  // namespace lazuli
