#pragma once

#include <absl/status/status.h>

#include "lazuli/device/kernel/formula.h"

namespace lazuli {

/// Checks the operands of `instruction`, which are values of `formula`, against the table of opcodes.
absl::Status check_operand_types(const Formula& formula, const Instruction& instruction);

}  // namespace lazuli
