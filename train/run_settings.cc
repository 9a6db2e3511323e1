// Checkpoints hold these texts, and resuming compares them. So their wording is a part of the file format.
#include "lazuli/train/run_settings.h"

#include <absl/strings/str_join.h>

#include "lazuli/base/status.h"
#include "lazuli/base/text.h"
#include "lazuli/train/data/batch_kinds.h"

namespace lazuli {
namespace {

std::string schedule_text(const Schedule& schedule, const std::string& run_length) {
  std::string text = Schedule::kNames[static_cast<size_t>(schedule.kind)];
  const std::string length = schedule.steps ? formatted("%d steps", *schedule.steps) : run_length;
  if (schedule.kind == Schedule::Kind::kStep) {
    text += formatted(" by %s every %s", exact_text(schedule.factor), length);
  } else if (schedule.kind != Schedule::Kind::kConstant) {
    text += formatted(" to %s over %s", exact_text(schedule.final_rate), length);
  }
  if (schedule.warmup > 0) text += formatted(" with a warm-up of %d steps", schedule.warmup);
  return text;
}

std::string parameter_settings_text(const TrainerOptions& options) {
  std::vector<std::string> parts;
  parts.reserve(options.parameters.size());
  for (const std::string& pattern : options.parameters) parts.push_back(quote(pattern) + " trained");
  for (const ParameterSettings& settings : options.settings) {
    std::string& part = parts.emplace_back(quote(settings.pattern));
    if (settings.rate_factor) part += " rate factor " + exact_text(*settings.rate_factor);
    if (settings.weight_decay) part += " weight decay " + exact_text(*settings.weight_decay);
    if (settings.clamp) part += " clamp " + exact_text(*settings.clamp);
    if (settings.frozen) part += *settings.frozen ? " frozen" : " not frozen";
  }
  return absl::StrJoin(parts, ", ");
}

}  // namespace

absl::StatusOr<Trainer::Texts> run_settings(const Trainer& trainer, const Data& data, const FitOptions& options) {
  const Optimizer& optimizer = trainer.optimizer();
  const std::string length =
      options.steps ? formatted("%d steps", *options.steps) : formatted("%d epochs", options.epochs);
  Trainer::Texts settings = {{"batch", std::to_string(options.batch)},
                             {"order", options.shuffle ? "seed " + std::to_string(options.seed) : "unshuffled"},
                             {"rate", exact_text(optimizer.rate)},
                             {"schedule", schedule_text(options.schedule.value_or(Schedule()), length)},
                             {"weight_decay", exact_text(optimizer.weight_decay)},
                             {"clamp", exact_text(optimizer.clamp)},
                             {"clip_norm", trainer.options().clip_norm ? exact_text(*trainer.options().clip_norm) : ""},
                             {"parameters", parameter_settings_text(trainer.options())}};
  for (const auto& [name, value] : optimizer.constants) settings["optimizer." + name] = exact_text(value);
  LZ_ASSIGN_OR_RETURN(settings["data"], within("training data", identity_of(data, inputs_in(data, trainer.program()))));

  if (const auto* source = std::get_if<std::shared_ptr<const DataSource>>(&data)) {
    if (options.shuffle) settings["order"] += formatted(" with a buffer of %d", options.shuffle_buffer);
    if ((*source)->follows_progress()) settings["length"] = length;
    for (const auto& [name, value] : (*source)->settings()) settings["source." + name] = value;
  }
  return settings;
}

}  // namespace lazuli
