// The instructions that formulas are made of.
#pragma once

#include <cstdint>

#include "lazuli/device/plugin.h"

namespace lazuli {

/// plugin.h says what each computes.
enum class Opcode : uint8_t {
  kConstant = LZ_CONSTANT,
  kLoad = LZ_LOAD,
  kBatchSize = LZ_BATCH_SIZE,
  kProduct = LZ_PRODUCT,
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
};

}  // namespace lazuli
