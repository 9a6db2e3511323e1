// What `lazuli train` says about the parameters before its first step.
#pragma once

#include "lazuli/lazuli.h"

namespace lazuli::executor {

/// Prints to standard error what each pattern matched, and which parameters are frozen only for being in doubt.
/// Where there is neither, it prints nothing.
void report_parameters(const Trainer& trainer);

}  // namespace lazuli::executor
