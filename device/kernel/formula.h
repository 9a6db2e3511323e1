// The scalar expressions inside kernels, as back ends read them. Operations write them with scalar.h.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "lazuli/device/kernel/opcode.h"
#include "lazuli/device/tensor/shape.h"

namespace lazuli {

/// Stands for no value, and no operand.
inline constexpr int kNoValue = -1;

struct Instruction {
  Opcode opcode = Opcode::kConstant;
  DType dtype = DType::kF32;                                  ///< Of the result.
  std::array<int, 3> slots = {kNoValue, kNoValue, kNoValue};  ///< Earlier values of the formula.
  int input = 0;                                              ///< For kLoad.
  double constant = 0;                                        ///< For kConstant, as in lz_instruction.

  std::span<const int> operands() const { return std::span(slots).first(arity_of(opcode)); }
  /// The value of a constant of any type.
  Exact exact_constant() const { return dtype == DType::kI64 ? Exact{constant} + input : constant; }
};

/// A scalar expression in SSA form: instructions in order of evaluation, where a value is the index of the instruction
/// that computes it. For example, max(x + b, 0) is
///
///     0: load input 0    1: load input 1    2: add 0, 1    3: constant 0    4: max 2, 3
class Formula {
 public:
  Formula() = default;
  explicit Formula(DType float_type) : float_type_(float_type) {}

  /// The type that a float gets while the formula is written, if no operand decides it: in `where(c, 1, 2)`, say.
  DType float_type() const { return float_type_; }

  /// Appends `instruction`, and returns its value. That may be an existing value, since constants are folded, common
  /// subexpressions are shared, and x * 1 is x. Nothing is simplified that could hide a NaN or change a bit.
  int add(Instruction instruction);
  int add_constant(Exact value, DType dtype);
  int add_load(int input, DType dtype) { return add({.opcode = Opcode::kLoad, .dtype = dtype, .input = input}); }
  /// Appends an instruction of another formula, whose value v is `renamed[v]` in this one.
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
