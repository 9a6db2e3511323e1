// The reference's own arithmetic, which it shares with no other back end.
#pragma once

#include "lazuli/device/kernel/formula.h"

namespace lazuli::reference {

/// The result of an instruction that depends on its operands alone, before it is rounded to a float type. `operands` is
/// the type of the first.
Exact apply(const Instruction& instruction, DType operands, Exact a, Exact b, Exact c);
/// The nearest value of a float type. An integer stays as it is.
Exact rounded_to(DType dtype, Exact value);

/// The value of the bits of an f16 or a bf16, and the bits of a value that it has.
double decode(DType dtype, uint16_t bits);
uint16_t encode(DType dtype, double value);

/// The result of reducing no terms of `dtype` with kAdd or kMax, and that of one more term.
Exact identity_of(Opcode combine, DType dtype);
Exact combined(Opcode combine, DType dtype, Exact total, Exact term);

}  // namespace lazuli::reference
