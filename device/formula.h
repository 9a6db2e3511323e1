// The scalar expressions inside kernels, as back ends read them. Operations write them with scalar.h.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "lazuli/device/shape.h"

namespace lazuli {

/// Arithmetic is IEEE f32 and NaN passes through all of it, kMin, kMax and kRowMax included.
enum class Opcode : uint8_t {
  // No operands.
  kConstant,
  kLoad,       ///< The current element of one of the kernel's inputs.
  kBatchSize,  ///< The number of samples in the whole batch, as f32.
  kProduct,    ///< In a matmul's epilogue, the current element of the product.
  // One operand.
  kNeg,
  kAbs,
  kExp,
  kLog,
  kSqrt,
  kTanh,
  kErf,
  kRound,   ///< To the nearest integer, ties to even.
  kRowSum,  ///< In a row kernel, the sum of the operand along the last axis.
  kRowMax,
  // Two operands.
  kAdd,
  kSub,
  kMul,
  kDiv,
  kMin,
  kMax,
  kLess,  ///< Comparisons take two f32 or two i32, and give i32 1 or 0.
  kLessEqual,
  kEqual,
  kAnd,  ///< Of the bits of two i32.
  // Three operands.
  kWhere,  ///< The second operand where the first, an i32, is not 0; else the third.
};

const char* name_of(Opcode opcode);

constexpr int arity_of(Opcode opcode) {
  if (opcode < Opcode::kNeg) return 0;
  if (opcode < Opcode::kAdd) return 1;
  return opcode < Opcode::kWhere ? 2 : 3;
}

constexpr bool folds_row(Opcode opcode) { return opcode == Opcode::kRowSum || opcode == Opcode::kRowMax; }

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
  /// The value of `instruction`, which may be an existing one: constants are folded, repeats are shared, and
  /// x * 1 is x. Nothing is simplified that could hide a NaN or change a bit.
  int add(Instruction instruction);
  int add_constant(double value, DType dtype = DType::kF32) { return add({.dtype = dtype, .constant = value}); }
  int add_load(int input, DType dtype) { return add({.opcode = Opcode::kLoad, .dtype = dtype, .input = input}); }
  /// Adds an instruction of another formula, whose values have become `renamed` here.
  int add_renamed(Instruction instruction, std::span<const int> renamed);

  int size() const { return static_cast<int>(instructions_.size()); }
  const Instruction& operator[](int value) const { return instructions_[value]; }
  auto begin() const { return instructions_.begin(); }
  auto end() const { return instructions_.end(); }

 private:
  std::vector<Instruction> instructions_;
};

}  // namespace lazuli
