// Checks that keep `lazuli train` from overwriting a file that the user needs.
#pragma once

#include "lazuli/executor/commands/commands.h"

namespace lazuli::executor {

absl::Status check_train_outputs(const Recipe& recipe, const std::string& recipe_file);

/// Tells someone who has forgotten --resume, while there is time to press Ctrl-C.
void warn_of_old_checkpoint(const FitOptions& options);

}  // namespace lazuli::executor
