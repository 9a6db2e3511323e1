#include <algorithm>

#include "lazuli/base/platform/signals.h"
#include "lazuli/executor/commands/commands.h"
#include "lazuli/executor/commands/parameter_report.h"
#include "lazuli/executor/commands/train_outputs.h"
#include "lazuli/executor/commands/train_recipe.h"
#include "lazuli/executor/commands/training_log.h"

namespace lazuli::executor {
namespace {

absl::Status with_advice(const absl::Status& status, const std::string& advice) {
  return with_payloads_of(status, error(status.code(), "%s. %s", status.message(), advice));
}

absl::Status start_from(const std::string& file, const Parameters& parameters, const CommonFlags& common,
                        const DataFiles& data) {
  std::vector<std::string> others;
  LZ_RETURN_IF_ERROR(load_with_sizes(file, common, data, [&](const LoadOptions& sizes) -> absl::Status {
    LZ_ASSIGN_OR_RETURN(others, load_weights(file, parameters, sizes));
    return absl::OkStatus();
  }));
  if (!others.empty())
    absl::FPrintF(stderr, "%s lacks these, which start as the graph says: %s\n", file, quoted_list(others));
  return absl::OkStatus();
}

}  // namespace

absl::Status train(const Device& device, const CommonFlags& common, const TrainFlags& flags) {
  LZ_ASSIGN_OR_RETURN(Recipe recipe, recipe_from(common, flags));
  FitOptions& options = recipe.fit;
  const std::string out = options.checkpoint.string();

  // The other ranks get their weights from this one, and write nothing.
  const Group& group = recipe.trainer.group;
  const bool is_rank_0 = group.rank() == 0;
  if (is_rank_0) LZ_RETURN_IF_ERROR(check_train_outputs(recipe, flags.recipe_file));

  const DataFiles files = {.file = recipe.stages.back().files[0].paths[0], .is_cut = true};
  LZ_ASSIGN_OR_RETURN(const Model model, load_model(device, common, files));
  drop_loaded_values(model);
  std::error_code ignored;
  const bool resumes = is_rank_0 && options.resume && std::filesystem::exists(out, ignored);
  if (is_rank_0 && !recipe.init.empty() && !resumes)
    LZ_RETURN_IF_ERROR(start_from(recipe.init, model.parameters, common, files));

  std::optional<TrainingLog> log;
  bool has_begun = false;
  recipe.on_stage = [&](int64_t /*stage*/, const Trainer& trainer) -> absl::Status {
    if (!is_rank_0) return absl::OkStatus();
    report_parameters(trainer);
    if (std::exchange(has_begun, true)) return absl::OkStatus();

    if (!recipe.log.empty()) {
      LZ_ASSIGN_OR_RETURN(log, TrainingLog::open(recipe.log, recipe.log_every, options.overwrite));
    }
    warn_of_old_checkpoint(options);
    if (trainer.normalizes_by_parts())
      absl::FPrintF(stderr, "The batch is cut, so batch normalisation goes by the statistics of each part\n");
    return absl::OkStatus();
  };

  ProgressLine line;
  bool has_stepped = false;
  options.should_stop = platform::is_told_to_stop;
  options.on_kept = report_kept;
  options.on_step = [&](const Progress& progress) {
    if (!std::exchange(has_stepped, true)) {
      // Until now there was nothing to save, and a signal had to end a long count of the data at once.
      platform::catch_stop_signals();
      if (is_rank_0 && flags.distributed)
        absl::FPrintF(stderr, "ranks: %d. Rank 0 has %s (%s)\n", group.size(), device.name(), device.description());
      if (resumes) absl::FPrintF(stderr, "resuming from step %d of %s\n", progress.step - 1, out);
    }
    if (is_rank_0) line.update(progress);
    return log ? log->record(progress) : absl::OkStatus();
  };

  const absl::StatusOr<Trainer> trainer = run_recipe(recipe, model.graph, model.parameters);
  const absl::Status& status = trainer.status();
  if (absl::IsCancelled(status)) return with_advice(status, "--resume goes on from there");
  if (!resumes || has_stepped) return status;
  if (status.ok()) absl::FPrintF(stderr, "%s has made %d steps, and the run has no more\n", out, trainer->steps());
  if (!absl::IsFailedPrecondition(status) || options.allow_changes) return status;
  return with_advice(status, "--allow-changes accepts any difference but the graph and the optimizer");
}

}  // namespace lazuli::executor
