// The graphs that a Trainer compiles: copies of the user's, with the nodes of a training step added.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "lazuli/compiler/program.h"
#include "lazuli/train/step/step_values.h"
#include "lazuli/train/step/trained_parameters.h"

namespace lazuli {

/// If the loss is a mean over labels and the batch is cut, this names the number of labels in the part that runs.
inline constexpr const char* kLabelCountName = "lazuli.label_count";

/// In both graphs the objective is named kObjectiveName.
struct StepGraphs {
  /// Updates the parameters from a whole batch, or from its last part.
  Graph last;
  /// Exists only if batches are cut. It adds an earlier part's gradients to its state, which `last` reads as inputs.
  std::optional<Graph> earlier;
};

absl::StatusOr<StepGraphs> build_step_graphs(const Graph& graph, const Optimizer& optimizer,
                                             const TrainerOptions& options,
                                             const std::vector<TrainedParameter>& trained, StepValues& values);

absl::Status check_trainer_options(const Optimizer& optimizer, const TrainerOptions& options);
/// Finds the mistakes that creating such a Trainer would, without compiling or allocating its step.
absl::Status check_step(const Graph& graph, const Optimizer& optimizer, const TrainerOptions& options);

/// How both graphs are compiled. The objective is the last output.
CompileOptions step_compile_options(const StepGraphs& graphs, const TrainerOptions& options);

/// A copy of `graph` whose loss is the one that `options` asks for.
absl::StatusOr<Graph> with_chosen_loss(const Graph& graph, const TrainerOptions& options);

}  // namespace lazuli
