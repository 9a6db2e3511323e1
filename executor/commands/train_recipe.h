#pragma once

#include "lazuli/executor/commands/commands.h"

namespace lazuli::executor {

/// The run that the flags of `train` ask for: their recipe with what they change in it, or else their one stage.
absl::StatusOr<Recipe> recipe_from(const CommonFlags& common, const TrainFlags& flags);

/// The files that a recipe trains and validates on.
std::vector<std::string> data_files_of(const Recipe& recipe);

}  // namespace lazuli::executor
