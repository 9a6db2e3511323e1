#pragma once

#include "lazuli/executor/commands/commands.h"

namespace lazuli::executor {

/// The run that the flags of `train` ask for: their recipe with what they change in it, or else their one stage.
absl::StatusOr<Recipe> recipe_from(const CommonFlags& common, const TrainFlags& flags);

}  // namespace lazuli::executor
