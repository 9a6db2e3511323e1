// The scalar expressions inside kernels, as back ends read them. Operations write them with scalar.h.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "lazuli/device/kernel/opcode.h"
#include "lazuli/device/tensor/shape.h"

namespace lazuli {

const char* name_of(Opcode opcode);

constexpr int arity_of(Opcode opcode) {
  if (opcode < Opcode::kNeg) return 0;
  if (opcode < Opcode::kAdd) return 1;
  return opcode < Opcode::kWhere ? 2 : 3;
}

constexpr bool reduces_row(Opcode opcode) { return opcode == Opcode::kRowSum || opcode == Opcode::kRowMax; }
constexpr bool compares(Opcode opcode) { return opcode >= Opcode::kLess && opcode <= Opcode::kEqual; }

/// Stands for no value, and no operand.
inline constexpr int kNoValue = -1;

struct Instruction {
  Opcode opcode = Opcode::kConstant;
  DType dtype = DType::kF32;                                  ///< Of the result.
  std::array<int, 3> slots = {kNoValue, kNoValue, kNoValue};  ///< Earlier values of the formula.
  int input = 0;                                              ///< For kLoad.
  double constant = 0;                                        ///< For kConstant; exact in `dtype`.

  std::span<const int> operands() const { return std::span(slots).first(arity_of(opcode)); }
};

/// Instructions in order of evaluation. A value is the index of the instruction that computes it.
class Formula {
 public:
  Formula() = default;
  explicit Formula(DType float_type) : float_type_(float_type) {}

  /// While it is written, the type of a float that nothing else decides, such as a choice between two numbers.
  DType float_type() const { return float_type_; }

  /// The value of `instruction`, which may be an existing one: constants are folded, repeats are shared, and
  /// x * 1 is x. Nothing is simplified that could hide a NaN or change a bit.
  int add(Instruction instruction);
  int add_constant(double value, DType dtype) { return add({.dtype = dtype, .constant = value}); }
  int add_load(int input, DType dtype) { return add({.opcode = Opcode::kLoad, .dtype = dtype, .input = input}); }
  /// Adds an instruction of another formula, whose values have become `renamed` here.
  int add_renamed(Instruction instruction, std::span<const int> renamed);

  int size() const { return static_cast<int>(instructions_.size()); }
  const Instruction& operator[](int value) const { return instructions_[value]; }
  auto begin() const { return instructions_.begin(); }
  auto end() const { return instructions_.end(); }

 private:
  DType float_type_ = DType::kF32;
  std::vector<Instruction> instructions_;
};

}  // namespace lazuli
