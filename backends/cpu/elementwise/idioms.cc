#include "lazuli/backends/cpu/elementwise/idioms.h"

namespace lazuli::cpu {

IdiomMatcher::IdiomMatcher(const Kernel& kernel, int given_value)
    : formula_(kernel.formula), given_value_(given_value), uses_(formula_.size()) {
  for (const Instruction& definition : formula_) {
    for (const int used : definition.operands()) ++uses_[used];
  }
  for (const int result : kernel.results) ++uses_[result];
}

std::optional<IdiomMatch> IdiomMatcher::match(int value) const {
  if (const int x = logit_of(value); x != kNoValue)
    return IdiomMatch{{.opcode = Opcode::kExp, .idiom = Idiom::kLogistic}, {x}};

  for (int side = 0; side < 2 && is(value, Opcode::kMul); ++side) {
    const int gate = operand(value, side);
    if (const int x = logit_of(gate); x != kNoValue && uses_[gate] == 1)
      return IdiomMatch{{.opcode = Opcode::kExp, .idiom = Idiom::kGatedLogistic}, {x, operand(value, 1 - side)}};
    if (auto hard_swish = match_hard_swish(operand(value, 1 - side), gate)) return hard_swish;
  }
  return match_quantize(value);
}

bool IdiomMatcher::is(int value, Opcode opcode) const {
  return value != given_value_ && formula_[value].opcode == opcode;
}

bool IdiomMatcher::is_number(int value, Exact number) const {
  return is(value, Opcode::kConstant) && formula_[value].constant == number;
}

int IdiomMatcher::logit_of(int value) const {
  if (!is(value, Opcode::kDiv) || !is_number(operand(value, 0), 1)) return kNoValue;
  const int sum = operand(value, 1);
  if (!is_private(sum, Opcode::kAdd) || !is_number(operand(sum, 0), 1)) return kNoValue;
  const int power = operand(sum, 1);
  if (!is_private(power, Opcode::kExp) || !is(operand(power, 0), Opcode::kNeg)) return kNoValue;
  return operand(operand(power, 0), 0);
}

/// Matches a `gate` of min(max(x * slope + offset, 0), 1).
std::optional<IdiomMatch> IdiomMatcher::match_hard_swish(int x, int gate) const {
  if (!is_private(gate, Opcode::kMin) || !is_number(operand(gate, 1), 1)) return std::nullopt;
  const int floored = operand(gate, 0);
  if (!is_private(floored, Opcode::kMax) || !is_number(operand(floored, 1), 0)) return std::nullopt;
  const int ramp = operand(floored, 0);
  if (!is_private(ramp, Opcode::kAdd) || !is_private(operand(ramp, 0), Opcode::kMul)) return std::nullopt;
  const int product = operand(ramp, 0);
  if (operand(product, 0) != x || formula_[x].dtype != DType::kF32) return std::nullopt;
  return IdiomMatch{{.opcode = Opcode::kMul, .idiom = Idiom::kHardSwish}, {x, operand(product, 1), operand(ramp, 1)}};
}

/// cast(where(lowest < steps, min(steps, highest), lowest), i32), where steps = round(x / scale) + zero.
std::optional<IdiomMatch> IdiomMatcher::match_quantize(int value) const {
  const bool casts_select = is(value, Opcode::kCast) && is_private(operand(value, 0), Opcode::kWhere);
  if (!casts_select || formula_[value].dtype != DType::kI32) return std::nullopt;
  const auto [is_above, capped, lowest] = formula_[operand(value, 0)].slots;
  if (!is(is_above, Opcode::kLess) || !is(capped, Opcode::kMin) || operand(is_above, 0) != lowest) return std::nullopt;

  const int steps = operand(is_above, 1);
  if (operand(capped, 0) != steps || !is_private(steps, Opcode::kAdd, 2)) return std::nullopt;
  const int rounded = operand(steps, 0);
  if (!is_private(rounded, Opcode::kRound) || !is_private(operand(rounded, 0), Opcode::kDiv)) return std::nullopt;
  const int ratio = operand(rounded, 0);

  for (const DType dtype : {DType::kI8, DType::kU8}) {
    if (is_number(lowest, traits_of(dtype).lowest) && is_number(operand(capped, 1), traits_of(dtype).highest)) {
      return IdiomMatch{{.opcode = Opcode::kDiv, .dtype = dtype, .idiom = Idiom::kQuantize},
                        {operand(ratio, 0), operand(ratio, 1), operand(steps, 1)}};
    }
  }
  return std::nullopt;
}

}  // namespace lazuli::cpu
