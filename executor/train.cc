#include <algorithm>

#include "lazuli/executor/commands.h"
#include "lazuli/executor/training_log.h"

namespace lazuli::executor {
namespace {

Optimizer optimizer_from(const TrainFlags& flags) {
  const auto with_shared_flags = [&](auto settings) {
    settings.rate = flags.rate.value_or(settings.rate);
    settings.weight_decay = flags.weight_decay.value_or(settings.weight_decay);
    return settings;
  };
  if (flags.optimizer == "sgd") return with_shared_flags(Sgd{.momentum = flags.momentum.value_or(Sgd().momentum)});
  return with_shared_flags(AdamW{.epsilon = flags.epsilon.value_or(AdamW().epsilon)});
}

/// Refuses to write a checkpoint or a log over a file that is needed for something else.
absl::Status check_overwrites(const CommonFlags& common, const TrainFlags& flags) {
  const auto same = [](const std::filesystem::path& a, const std::filesystem::path& b) {
    std::error_code ignored;
    return !a.empty() && (a == b || std::filesystem::equivalent(a, b, ignored));
  };
  const std::string out = flags.fit.checkpoint;
  if (same(out, flags.data) || same(out, flags.valid)) return invalid("--out would overwrite the data in %s", out);
  for (const std::string& other : {common.graph, flags.data, flags.valid, out}) {
    if (same(flags.log, other)) return invalid("--log would overwrite %s", other);
  }
  return absl::OkStatus();
}

/// A metric may need inputs that the loss does not.
absl::StatusOr<Arrays> load_validation_data(const Trainer& trainer, const TrainFlags& flags) {
  std::vector<NamedType> inputs = trainer.program().inputs();
  if (!flags.fit.metrics.empty()) {
    LZ_ASSIGN_OR_RETURN(
        const Program metrics,
        within("--metric", Program::compile(trainer.graph(), trainer.parameters(), {flags.fit.metrics})));
    for (const NamedType& input : metrics.inputs()) {
      if (std::ranges::count(inputs, input.name, &NamedType::name) == 0) inputs.push_back(input);
    }
  }
  return load_arrays(flags.valid, inputs);
}

}  // namespace

absl::Status train(const Device& device, const CommonFlags& common, const TrainFlags& flags) {
  LZ_RETURN_IF_ERROR(check_overwrites(common, flags));
  LZ_ASSIGN_OR_RETURN(const Model model, load_model(device, common));
  LZ_ASSIGN_OR_RETURN(Trainer trainer,
                      within(common.graph, Trainer::create(model.graph, model.parameters, optimizer_from(flags),
                                                           {.optimize = common.optimize(), .seed = common.seed})));
  LZ_ASSIGN_OR_RETURN(const Arrays data, load_arrays(flags.data, trainer.program().inputs()));

  FitOptions options = flags.fit;
  options.seed = common.seed;
  if (!flags.valid.empty()) {
    LZ_ASSIGN_OR_RETURN(options.validation, load_validation_data(trainer, flags));
  }
  std::optional<TrainingLog> log;
  if (!flags.log.empty()) {
    LZ_ASSIGN_OR_RETURN(log, TrainingLog::open(flags.log, flags.log_every));
  }
  ProgressLine line;
  options.on_step = [&](const Progress& progress) {
    line.update(progress);
    return log ? log->record(progress) : absl::OkStatus();
  };
  return fit(trainer, data, options);
}

}  // namespace lazuli::executor
