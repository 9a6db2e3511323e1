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

  // A narrow value that has been widened is narrowed to itself again.
  if (opcode == Opcode::kCast && is_narrow(instruction.dtype) && instructions_[a].opcode == Opcode::kCast) {
    const int original = instructions_[a].slots[0];
    if (instructions_[original].dtype == instruction.dtype) return original;
  }

  // A row reduction of a constant depends on the row's length, which a formula does not know.
  const bool can_fold = arity_of(opcode) > 0 && !reduces_row(opcode);
  if (can_fold && std::ranges::all_of(instruction.operands(), is_constant)) {
    const Instruction& first = instructions_[a];
    const Exact second = b == kNoValue ? 0 : instructions_[b].exact_constant();
    const Exact result = compute(opcode, first.dtype, instruction.dtype, first.exact_constant(), second);
    return add_constant(result, instruction.dtype);
  }

  // Fusion keeps formulas short, so a linear search finds a common subexpression faster than a hash table.
  for (int value = 0; value < size(); ++value) {
    if (identical(instructions_[value], instruction)) return value;
  }
  instructions_.push_back(instruction);
  return size() - 1;
}

int Formula::add_constant(Exact value, DType dtype) {
  const Exact stored = converted(value, dtype);
  if (dtype != DType::kI64 || std::abs(stored) <= 0x1p53)
    return add({.dtype = dtype, .constant = static_cast<double>(stored)});

  // Without its lowest 11 bits, any i64 fits a double.
  const auto rest = static_cast<int>(static_cast<int64_t>(stored) & 0x7ff);
  return add({.dtype = dtype, .input = rest, .constant = static_cast<double>(stored - rest)});
}

int Formula::add_renamed(Instruction instruction, std::span<const int> renamed) {
  for (int& slot : instruction.slots) {
    if (slot != kNoValue) slot = renamed[slot];
  }
  return add(instruction);
}

}  // namespace lazuli
