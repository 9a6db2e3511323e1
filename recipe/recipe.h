// A whole run of several stages. docs/recipes.md describes its file.
#pragma once

#include <absl/status/statusor.h>

#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "lazuli/chess/positions.h"
#include "lazuli/io/tables/table_file.h"
#include "lazuli/train/fit.h"

namespace lazuli {

/// A part of a run. It goes on from the weights of the stage before it, and from its place in the data if that is the
/// same. Its schedule and its wdl are spread over its own steps.
struct Stage {
  /// Chess positions, or files of arrays or tables.
  std::vector<chess::PositionFiles> files;
  chess::PositionOptions positions;
  /// If set, this takes the place of those two.
  std::optional<Data> data;

  /// The length of this stage alone. `steps` comes before `samples`, which is rounded up to whole batches, and that
  /// before `epochs`.
  int64_t epochs = 1;
  std::optional<int64_t> steps;
  std::optional<int64_t> samples;
  int64_t batch = FitOptions().batch;
  /// By default it is that of FitOptions, or eight times as large for files of whole games.
  std::optional<int64_t> shuffle_buffer;

  Optimizer optimizer = AdamW();
  /// Whether the optimiser keeps its state, such as its moments, if the stage before has the same kind.
  bool keep_optimizer_state = true;
  Schedule schedule;
  /// As in TrainerOptions.
  std::vector<ParameterSettings> settings;
  std::optional<double> clip_norm;

  /// New values for frozen scalar parameters, such as a loss's constants. They hold from this stage on.
  std::map<std::string, double> set;

  /// Nothing if the length is in epochs.
  std::optional<int64_t> length_in_steps() const {
    if (steps || !samples || batch < 1) return steps;
    return *samples / batch + (*samples % batch > 0 ? 1 : 0);
  }
};

struct Recipe {
  std::filesystem::path graph;
  /// If not empty, a run that is not resumed starts from the weights in this file. See load_weights.
  std::filesystem::path init;
  std::vector<Stage> stages;
  /// Unless `fit` has validation data, it comes from these. All stages read them as the last one reads its positions.
  std::vector<chess::PositionFiles> validation;

  /// What holds for the whole run: the seeds, validation, checkpoints and callbacks, accumulation and ranks. Each stage
  /// replaces those fields of which it has its own. Steps count from the start of the run.
  FitOptions fit;
  TrainerOptions trainer;
  /// Is called with each stage's trainer, before its steps. Stages count from 1. An error ends the run.
  std::function<absl::Status(int64_t stage, const Trainer& trainer)> on_stage;

  /// The executor writes its log there. A program has FitOptions::on_step.
  std::filesystem::path log;
  int64_t log_every = 1;

  /// How those files of the stages and of validation are read that are tables.
  TableOptions table;
};

/// Reads a recipe's TOML file. Its paths are relative to its own folder. An error names the line.
absl::StatusOr<Recipe> load_recipe(const std::filesystem::path& path);

/// Runs all stages, and returns the trainer of the last. With FitOptions::resume it goes on within the stage that the
/// checkpoint is from. The data and the settings of all remaining stages are checked before the first step.
absl::StatusOr<Trainer> run_recipe(const Recipe& recipe, const Device& device);
/// The same for a graph and its parameters that take the place of the recipe's `graph` and `init`.
absl::StatusOr<Trainer> run_recipe(const Recipe& recipe, const Graph& graph, const Parameters& parameters);

}  // namespace lazuli
