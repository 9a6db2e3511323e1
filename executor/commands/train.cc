#include <algorithm>

#include "lazuli/base/platform/signals.h"
#include "lazuli/executor/commands/commands.h"
#include "lazuli/executor/commands/parameter_report.h"
#include "lazuli/executor/commands/train_outputs.h"
#include "lazuli/executor/commands/training_log.h"

namespace lazuli::executor {
namespace {

absl::Status with_advice(const absl::Status& status, const std::string& advice) {
  return with_payloads_of(status, error(status.code(), "%s. %s", status.message(), advice));
}

absl::Status start_from(const std::string& file, const Parameters& parameters, const CommonFlags& common,
                        const DataFiles& data) {
  std::vector<std::string> others;
  LZ_RETURN_IF_ERROR(load_with_sizes(common, data, [&](const LoadOptions& sizes) -> absl::Status {
    LZ_ASSIGN_OR_RETURN(others, load_weights(file, parameters, sizes));
    return absl::OkStatus();
  }));
  if (!others.empty())
    absl::FPrintF(stderr, "%s lacks these, which start as the graph says: %s\n", file, quoted_list(others));
  return absl::OkStatus();
}

/// A metric may need inputs that the loss does not.
absl::StatusOr<Data> open_validation_data(const Trainer& trainer, const TrainFlags& flags) {
  std::vector<NamedType> inputs = trainer.program().inputs();
  if (!flags.fit.metrics.empty()) {
    LZ_ASSIGN_OR_RETURN(
        const Program metrics,
        within("--metric", Program::compile(trainer.graph(), trainer.parameters(), {flags.fit.metrics})));
    for (const NamedType& input : metrics.inputs()) {
      if (std::ranges::count(inputs, input.name, &NamedType::name) == 0) inputs.push_back(input);
    }
  }
  return open_data(flags.valid, flags.positions, trainer.graph(), inputs);
}

absl::StatusOr<FitOptions> fit_options(const Trainer& trainer, const CommonFlags& common, const TrainFlags& flags) {
  FitOptions options = flags.fit;
  options.seed = common.seed;
  options.schedule = flags.schedule;
  // The positions of a game are alike, so it takes more of them to make a good mixture.
  const bool has_games =
      flags.positions.format == chess::Format::kViriformat || flags.positions.format == chess::Format::kBinpack;
  options.shuffle_buffer = flags.shuffle_buffer.value_or(options.shuffle_buffer * (has_games ? 8 : 1));
  if (!flags.valid.empty()) {
    LZ_ASSIGN_OR_RETURN(options.validation, open_validation_data(trainer, flags));
  }
  return options;
}

}  // namespace

absl::Status train(const Device& device, const CommonFlags& common, const TrainFlags& flags) {
  // The other ranks get their weights from this one, and write nothing.
  const Group& group = flags.trainer.group;
  const bool is_rank_0 = group.rank() == 0;
  if (is_rank_0) LZ_RETURN_IF_ERROR(check_train_outputs(common, flags));

  const DataFiles files = {.file = flags.data[0], .is_cut = true};
  LZ_ASSIGN_OR_RETURN(const Model model, load_model(device, common, files));
  drop_loaded_values(model);
  std::error_code ignored;
  const bool resumes = is_rank_0 && flags.fit.resume && std::filesystem::exists(flags.fit.checkpoint, ignored);
  if (is_rank_0 && !flags.init.empty() && !resumes)
    LZ_RETURN_IF_ERROR(start_from(flags.init, model.parameters, common, files));

  TrainerOptions trainer_options = flags.trainer;
  trainer_options.optimize = common.optimize();
  trainer_options.seed = common.seed;
  LZ_ASSIGN_OR_RETURN(Trainer trainer,
                      within(common.graph, Trainer::create(model.graph, model.parameters,
                                                           optimizer_from(flags.optimizer), trainer_options)));
  if (is_rank_0) report_parameters(trainer);

  LZ_ASSIGN_OR_RETURN(const Data data, open_data(flags.data, flags.positions, model.graph, trainer.program().inputs()));
  LZ_ASSIGN_OR_RETURN(FitOptions options, fit_options(trainer, common, flags));
  std::optional<TrainingLog> log;
  if (is_rank_0 && !flags.log.empty()) {
    LZ_ASSIGN_OR_RETURN(log, TrainingLog::open(flags.log, flags.log_every, flags.fit.overwrite));
  }

  ProgressLine line;
  bool has_stepped = false;
  if (is_rank_0) warn_of_old_checkpoint(options);
  if (is_rank_0 && trainer.normalizes_by_parts())
    absl::FPrintF(stderr, "The batch is cut, so batch normalisation goes by the statistics of each part\n");
  options.should_stop = platform::is_told_to_stop;
  options.on_kept = report_kept;
  options.on_step = [&](const Progress& progress) {
    if (!std::exchange(has_stepped, true)) {
      // Until now there was nothing to save, and a signal had to end a long count of the data at once.
      platform::catch_stop_signals();
      if (is_rank_0 && flags.distributed)
        absl::FPrintF(stderr, "ranks: %d. Rank 0 has %s (%s)\n", group.size(), device.name(), device.description());
      if (resumes)
        absl::FPrintF(stderr, "resuming from step %d of %s\n", progress.step - 1, options.checkpoint.string());
    }
    if (is_rank_0) line.update(progress);
    return log ? log->record(progress) : absl::OkStatus();
  };

  absl::Status status = fit(trainer, data, options);
  const std::string out = options.checkpoint.string();
  if (absl::IsCancelled(status)) return with_advice(status, "--resume goes on from there");
  if (!resumes || has_stepped) return status;
  if (status.ok()) absl::FPrintF(stderr, "%s has made %d steps, and the run has no more\n", out, trainer.steps());
  if (!absl::IsFailedPrecondition(status) || options.allow_changes) return status;
  return with_advice(status, "--allow-changes accepts any difference but the graph and the optimizer");
}

}  // namespace lazuli::executor
