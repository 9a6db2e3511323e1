// What a checkpoint says of the stage that it is from. One from the first stage says nothing, and so is that of a plain
// fit(). A finished run can therefore be given further stages.
#pragma once

#include "lazuli/recipe/recipe.h"
#include "lazuli/train/fit_stage.h"

namespace lazuli {

struct StagePlace {
  /// From 0.
  size_t index = 0;
  /// The steps of the stages before it.
  int64_t start = 0;
};

/// The stage with which a run of `recipe` begins or goes on. It is collective.
absl::StatusOr<StagePlace> find_first_stage(const Recipe& recipe);

StageContext context_of(const Recipe& recipe, StagePlace place);

}  // namespace lazuli
