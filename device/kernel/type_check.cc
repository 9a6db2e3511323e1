#include "lazuli/device/kernel/type_check.h"

#include <span>

#include "lazuli/base/status.h"

namespace lazuli {

absl::Status check_operand_types(const Formula& formula, const Instruction& instruction) {
  const Opcode opcode = instruction.opcode;
  std::span<const int> operands = instruction.operands();
  if (operands.empty()) return absl::OkStatus();

  if (class_of(opcode) == OpcodeClass::kSelect) {
    if (formula[operands[0]].dtype != kPredicateType) {
      return invalid("the condition of %s must be %s", name_of(opcode), name_of(kPredicateType));
    }
    operands = operands.subspan(1);
  }

  const DType dtype = formula[operands[0]].dtype;
  for (const int operand : operands) {
    const DType other = formula[operand].dtype;
    if (other == dtype) continue;
    return invalid("%s mixes %s and %s without a cast", name_of(opcode), name_of(dtype), name_of(other));
  }
  if (!takes_operands_of(opcode, dtype)) return invalid("%s does not take %s", name_of(opcode), name_of(dtype));
  return absl::OkStatus();
}

}  // namespace lazuli
