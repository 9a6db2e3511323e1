// What `lazuli train` says about the parameters before its first step.
#pragma once

#include "lazuli/lazuli.h"

namespace lazuli::executor {

/// Prints the patterns that freeze and unfreeze parameters to standard error.
void report_parameters(const Trainer& trainer);

}  // namespace lazuli::executor
