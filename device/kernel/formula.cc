#include "lazuli/device/kernel/formula.h"

#include <algorithm>
#include <bit>

#include "lazuli/device/kernel/arithmetic.h"

namespace lazuli {
namespace {

bool identical(const Instruction& a, const Instruction& b) {
  return a.opcode == b.opcode && a.slots == b.slots && a.dtype == b.dtype && a.input == b.input &&
         std::bit_cast<uint64_t>(a.constant) == std::bit_cast<uint64_t>(b.constant);
}

}  // namespace

int Formula::add(Instruction instruction) {
  const auto [a, b, c] = instruction.slots;
  const Opcode opcode = instruction.opcode;
  const auto is_constant = [&](int value) { return instructions_[value].opcode == Opcode::kConstant; };
  const auto is_one = [&](int value) { return is_constant(value) && instructions_[value].constant == 1; };

  if (opcode == Opcode::kWhere && is_constant(a)) return instructions_[a].constant != 0 ? b : c;
  if (opcode == Opcode::kMul && is_one(a)) return b;
  if ((opcode == Opcode::kMul || opcode == Opcode::kDiv) && is_one(b)) return a;

  // A row reduction of a constant depends on the row's length, which a formula does not know.
  const bool can_fold = arity_of(opcode) > 0 && !reduces_row(opcode);
  if (can_fold && std::ranges::all_of(instruction.operands(), is_constant)) {
    const double first = instructions_[a].constant;
    const double second = b == kNoValue ? 0 : instructions_[b].constant;
    instruction = {.dtype = instruction.dtype, .constant = compute(opcode, instruction.dtype, first, second, 0)};
  }
  instruction.constant = converted(instruction.constant, instruction.dtype);

  // Fusion keeps formulas short, so a linear search finds a common subexpression faster than a hash table.
  for (int value = 0; value < size(); ++value) {
    if (identical(instructions_[value], instruction)) return value;
  }
  instructions_.push_back(instruction);
  return size() - 1;
}

int Formula::add_renamed(Instruction instruction, std::span<const int> renamed) {
  for (int& slot : instruction.slots) {
    if (slot != kNoValue) slot = renamed[slot];
  }
  return add(instruction);
}

}  // namespace lazuli
