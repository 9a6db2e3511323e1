#include "lazuli/device/formula.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <optional>

namespace lazuli {
namespace {

bool identical(const Instruction& a, const Instruction& b) {
  return a.opcode == b.opcode && a.slots == b.slots && a.dtype == b.dtype && a.input == b.input &&
         std::bit_cast<uint64_t>(a.constant) == std::bit_cast<uint64_t>(b.constant);
}

std::optional<double> fold(Opcode opcode, double a, double b) {
  // clang-format off
  switch (opcode) {
    case Opcode::kNeg: return -a;
    case Opcode::kAbs: return std::abs(a);
    case Opcode::kExp: return std::exp(a);
    case Opcode::kLog: return std::log(a);
    case Opcode::kSin: return std::sin(a);
    case Opcode::kCos: return std::cos(a);
    case Opcode::kFloor: return std::floor(a);
    case Opcode::kCast: return a;
    case Opcode::kPow: return std::pow(a, b);
    case Opcode::kSqrt: return std::sqrt(a);
    case Opcode::kTanh: return std::tanh(a);
    case Opcode::kErf: return std::erf(a);
    case Opcode::kRound: return std::nearbyint(a);
    case Opcode::kAdd: return a + b;
    case Opcode::kSub: return a - b;
    case Opcode::kMul: return a * b;
    case Opcode::kDiv: return a / b;
    case Opcode::kMin: return a < b || std::isnan(a) ? a : b;
    case Opcode::kMax: return a > b || std::isnan(a) ? a : b;
    case Opcode::kLess: return a < b;
    case Opcode::kLessEqual: return a <= b;
    case Opcode::kEqual: return a == b;
    default: return std::nullopt;
  }
  // clang-format on
}

}  // namespace

const char* name_of(Opcode opcode) {
  static constexpr std::array kNames = {"constant", "load", "batch_size", "product",     "neg",  "abs",        "floor",
                                        "round",    "cast", "sqrt",       "exp",         "log",  "sin",        "cos",
                                        "tanh",     "erf",  "row_sum",    "row_max",     "add",  "sub",        "mul",
                                        "div",      "min",  "max",        "pow",         "less", "less_equal", "equal",
                                        "and",      "or",   "xor",        "shift_right", "where"};
  static_assert(kNames.size() == LZ_OPCODE_COUNT);
  return kNames[static_cast<size_t>(opcode)];
}

int Formula::add(Instruction instruction) {
  const auto [a, b, c] = instruction.slots;
  const Opcode opcode = instruction.opcode;
  const auto is_constant = [&](int value) { return instructions_[value].opcode == Opcode::kConstant; };
  const auto is_one = [&](int value) { return is_constant(value) && instructions_[value].constant == 1; };

  if (opcode == Opcode::kWhere && is_constant(a)) return instructions_[a].constant != 0 ? b : c;
  if (opcode == Opcode::kMul && is_one(a)) return b;
  if ((opcode == Opcode::kMul || opcode == Opcode::kDiv) && is_one(b)) return a;
  const bool foldable = arity_of(opcode) > 0 && (instruction.dtype == DType::kF32 || compares(opcode));
  if (foldable && std::ranges::all_of(instruction.operands(), is_constant)) {
    const double second = b == kNoValue ? 0 : instructions_[b].constant;
    if (const std::optional<double> folded = fold(opcode, instructions_[a].constant, second)) {
      instruction = {.dtype = instruction.dtype, .constant = *folded};
    }
  }
  if (instruction.dtype == DType::kF32) instruction.constant = static_cast<float>(instruction.constant);

  // Fusion keeps formulas short, so a search beats a table.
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
