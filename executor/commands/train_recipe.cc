#include "lazuli/executor/commands/train_recipe.h"

#include <algorithm>
#include <cmath>

namespace lazuli::executor {
namespace {

/// Scales the stages and their schedules to `total` steps in all, or to one step each if that is more.
absl::Status scale_to(int64_t total, std::vector<Stage>& stages) {
  double length_left = 0;
  for (Stage& stage : stages) {
    stage.steps = stage.length_in_steps();
    if (!stage.steps) return invalid("--steps scales only a recipe whose stages have steps or samples");
    length_left += static_cast<double>(*stage.steps);
  }

  const auto times = [](int64_t steps, double factor) {
    return std::llround(std::min(static_cast<double>(steps) * factor, 0x1p62));
  };
  int64_t stages_left = std::ssize(stages);
  for (Stage& stage : stages) {
    const int64_t before = *stage.steps;
    const int64_t share = --stages_left == 0 ? total : times(total, static_cast<double>(before) / length_left);
    stage.steps = std::max<int64_t>(std::min(share, total - stages_left), 1);
    total -= *stage.steps;
    length_left = std::max(length_left - static_cast<double>(before), 1.0);

    const double factor = static_cast<double>(*stage.steps) / static_cast<double>(before);
    stage.schedule.warmup = times(stage.schedule.warmup, factor);
    if (stage.schedule.steps) stage.schedule.steps = std::max<int64_t>(times(*stage.schedule.steps, factor), 1);
  }
  return absl::OkStatus();
}

}  // namespace

std::vector<std::string> data_files_of(const Recipe& recipe) {
  std::vector<std::string> files;
  const auto add = [&](const std::vector<chess::PositionFiles>& parts) {
    for (const chess::PositionFiles& part : parts) files.insert(files.end(), part.paths.begin(), part.paths.end());
  };
  for (const Stage& stage : recipe.stages) add(stage.files);
  add(recipe.validation);
  return files;
}

absl::StatusOr<Recipe> recipe_from(const CommonFlags& common, const TrainFlags& flags) {
  LZ_RETURN_IF_ERROR(flags.recipe_status);
  Recipe recipe = flags.recipe;
  recipe.graph = common.graph;
  recipe.fit.seed = recipe.trainer.seed = common.seed;
  recipe.trainer.optimize = common.optimize();
  if (!flags.valid.empty()) recipe.validation = flags.positions.part_of(flags.valid);

  if (flags.recipe_file.empty()) {
    Stage& stage = recipe.stages.emplace_back(flags.stage);
    stage.optimizer = optimizer_from(flags.optimizer);
    stage.positions = flags.positions.options;
  }

  for (Stage& stage : recipe.stages) {
    if (!flags.data.empty()) stage.files = flags.positions.part_of(flags.data);
    if (stage.files.empty()) return invalid("%s: a stage has no data, and there is no --data", flags.recipe_file);
    stage.batch = flags.batch.value_or(stage.batch);
    if (flags.stage.shuffle_buffer) stage.shuffle_buffer = flags.stage.shuffle_buffer;
  }
  LZ_RETURN_IF_ERROR(check_has_table(recipe.table, data_files_of(recipe)));
  if (!flags.recipe_file.empty() && flags.stage.steps) LZ_RETURN_IF_ERROR(scale_to(*flags.stage.steps, recipe.stages));
  return recipe;
}

}  // namespace lazuli::executor
