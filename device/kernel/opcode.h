// The table of opcodes, which are the instructions that formulas are made of. Code that depends on a property of an
// opcode reads it here. Code that depends on the opcode itself is a switch without a default, so that the compiler
// points at it when an opcode is added. The order of the enum means nothing.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "lazuli/device/plugin.h"
#include "lazuli/device/tensor/dtype.h"

namespace lazuli {

/// plugin.h says exactly what each computes.
enum class Opcode : uint8_t {
  kConstant = LZ_CONSTANT,
  kLoad = LZ_LOAD,
  kBatchSize = LZ_BATCH_SIZE,
  kProduct = LZ_PRODUCT,  ///< In a matmul's epilogue, the current element of the matmul's result.
  kNeg = LZ_NEG,
  kAbs = LZ_ABS,
  kFloor = LZ_FLOOR,
  kRound = LZ_ROUND,
  kCast = LZ_CAST,
  kSqrt = LZ_SQRT,
  kExp = LZ_EXP,
  kLog = LZ_LOG,
  kSin = LZ_SIN,
  kCos = LZ_COS,
  kTanh = LZ_TANH,
  kErf = LZ_ERF,
  kRowSum = LZ_ROW_SUM,
  kRowMax = LZ_ROW_MAX,
  kAdd = LZ_ADD,
  kSub = LZ_SUB,
  kMul = LZ_MUL,
  kDiv = LZ_DIV,
  kMin = LZ_MIN,
  kMax = LZ_MAX,
  kPow = LZ_POW,
  kLess = LZ_LESS,
  kLessEqual = LZ_LESS_EQUAL,
  kEqual = LZ_EQUAL,
  kAnd = LZ_AND,
  kOr = LZ_OR,
  kXor = LZ_XOR,
  kShiftRight = LZ_SHIFT_RIGHT,
  kWhere = LZ_WHERE,
  kRemainder = LZ_REMAINDER,
};

enum class OpcodeClass : uint8_t {
  kLeaf,            ///< Has no operands, and takes its value from the kernel.
  kArithmetic,      ///< Exact, or correctly rounded.
  kTranscendental,  ///< Right to a few units in the last place.
  kConversion,
  kComparison,
  kBitwise,
  kSelect,        ///< Its first operand is a predicate, which chooses between the others.
  kRowReduction,  ///< Reduces its operand along the last axis of a row kernel.
};

/// The types that an opcode takes. Apart from a select's predicate, all operands of an instruction have one type.
enum class OperandTypes : uint8_t { kNone, kAny, kFloats, kIntegers };

enum class ResultType : uint8_t {
  kDeclared,   ///< The instruction says which.
  kSame,       ///< That of the operands.
  kPredicate,  ///< kPredicateType.
};

/// The type that comparisons give, as 0 or 1, and that the condition of kWhere has.
inline constexpr DType kPredicateType = DType::kI32;

struct OpcodeTraits {
  Opcode opcode;
  /// As listings and messages spell it.
  const char* name;
  int arity;
  OpcodeClass opcode_class;
  OperandTypes operands;
  ResultType result;
  /// Whether a gradient passes through it, by its rule in derivative.cc. The others are leaves, or piecewise constant.
  bool has_derivative;
  /// For a row reduction, the opcode that combines two of its terms.
  std::optional<Opcode> combine = std::nullopt;
};

/// A row for each Opcode, in the order of the enum.
inline constexpr auto kOpcodes = [] {
  using enum Opcode;
  using enum OpcodeClass;
  using enum OperandTypes;
  using enum ResultType;
  // clang-format off
  return std::to_array<OpcodeTraits>({
      // opcode     name           arity class            operands   result      derivative, combine
      {kConstant,   "constant",    0,    kLeaf,           kNone,     kDeclared,  false},
      {kLoad,       "load",        0,    kLeaf,           kNone,     kDeclared,  false},
      {kBatchSize,  "batch_size",  0,    kLeaf,           kNone,     kDeclared,  false},
      {kProduct,    "product",     0,    kLeaf,           kNone,     kDeclared,  false},
      {kNeg,        "neg",         1,    kArithmetic,     kFloats,   kSame,      true},
      {kAbs,        "abs",         1,    kArithmetic,     kFloats,   kSame,      true},
      {kFloor,      "floor",       1,    kArithmetic,     kFloats,   kSame,      false},
      {kRound,      "round",       1,    kArithmetic,     kFloats,   kSame,      false},
      {kCast,       "cast",        1,    kConversion,     kAny,      kDeclared,  true},
      {kSqrt,       "sqrt",        1,    kArithmetic,     kFloats,   kSame,      true},
      {kExp,        "exp",         1,    kTranscendental, kFloats,   kSame,      true},
      {kLog,        "log",         1,    kTranscendental, kFloats,   kSame,      true},
      {kSin,        "sin",         1,    kTranscendental, kFloats,   kSame,      true},
      {kCos,        "cos",         1,    kTranscendental, kFloats,   kSame,      true},
      {kTanh,       "tanh",        1,    kTranscendental, kFloats,   kSame,      true},
      {kErf,        "erf",         1,    kTranscendental, kFloats,   kSame,      true},
      {kRowSum,     "row_sum",     1,    kRowReduction,   kFloats,   kSame,      true,  kAdd},
      {kRowMax,     "row_max",     1,    kRowReduction,   kFloats,   kSame,      true,  kMax},
      {kAdd,        "add",         2,    kArithmetic,     kAny,      kSame,      true},
      {kSub,        "sub",         2,    kArithmetic,     kAny,      kSame,      true},
      {kMul,        "mul",         2,    kArithmetic,     kAny,      kSame,      true},
      {kDiv,        "div",         2,    kArithmetic,     kAny,      kSame,      true},
      {kMin,        "min",         2,    kArithmetic,     kAny,      kSame,      true},
      {kMax,        "max",         2,    kArithmetic,     kAny,      kSame,      true},
      {kPow,        "pow",         2,    kTranscendental, kFloats,   kSame,      true},
      {kLess,       "less",        2,    kComparison,     kAny,      kPredicate, false},
      {kLessEqual,  "less_equal",  2,    kComparison,     kAny,      kPredicate, false},
      {kEqual,      "equal",       2,    kComparison,     kAny,      kPredicate, false},
      {kAnd,        "and",         2,    kBitwise,        kIntegers, kSame,      false},
      {kOr,         "or",          2,    kBitwise,        kIntegers, kSame,      false},
      {kXor,        "xor",         2,    kBitwise,        kIntegers, kSame,      false},
      {kShiftRight, "shift_right", 2,    kBitwise,        kIntegers, kSame,      false},
      {kWhere,      "where",       3,    kSelect,         kAny,      kSame,      true},
      {kRemainder,  "remainder",   2,    kArithmetic,     kAny,      kSame,      true},
  });
  // clang-format on
}();

constexpr const OpcodeTraits& traits_of(Opcode opcode) { return kOpcodes[static_cast<size_t>(opcode)]; }

constexpr const char* name_of(Opcode opcode) { return traits_of(opcode).name; }
constexpr int arity_of(Opcode opcode) { return traits_of(opcode).arity; }
constexpr OpcodeClass class_of(Opcode opcode) { return traits_of(opcode).opcode_class; }
constexpr bool compares(Opcode opcode) { return class_of(opcode) == OpcodeClass::kComparison; }
constexpr bool reduces_row(Opcode opcode) { return class_of(opcode) == OpcodeClass::kRowReduction; }

/// kAdd for kRowSum, and kMax for kRowMax.
constexpr Opcode combine_of(Opcode row_reduction) { return *traits_of(row_reduction).combine; }

/// Whether `opcode` is defined on operands of `dtype`. Only a cast takes a narrow type.
constexpr bool takes_operands_of(Opcode opcode, DType dtype) {
  if (is_narrow(dtype)) return opcode == Opcode::kCast;
  // clang-format off
  switch (traits_of(opcode).operands) {
    case OperandTypes::kNone: return false;
    case OperandTypes::kAny: return true;
    case OperandTypes::kFloats: return is_float(dtype);
    case OperandTypes::kIntegers: return is_integer(dtype);
  }
  // clang-format on
  __builtin_unreachable();
}

/// The type of the result for operands of `operands`. An instruction that declares its type keeps theirs by default.
constexpr DType result_type_of(Opcode opcode, DType operands) {
  return traits_of(opcode).result == ResultType::kPredicate ? kPredicateType : operands;
}

}  // namespace lazuli
