// The reference's own arithmetic, which it shares with no other back end. A double holds a value of any type exactly.
#pragma once

#include "lazuli/device/kernel/formula.h"

namespace lazuli::reference {

/// The result of an instruction that depends on its operands alone, before it is rounded to a float type.
double apply(const Instruction& instruction, double a, double b, double c);

/// The nearest value of a float type. An integer stays as it is.
double rounded_to(DType dtype, double value);

/// The result of reducing no terms with kAdd or kMax, and that of one more term.
double identity_of(Opcode combine);
double combined(Opcode combine, double total, double term);

}  // namespace lazuli::reference
