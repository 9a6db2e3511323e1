// An element of a tensor that is known at import. It may be a multiple of the batch size, so that computations on
// shapes fold without fixing the batch.
#pragma once

#include <cstdint>

#include "lazuli/device/kernel/formula.h"

namespace lazuli::onnx_import {

enum class Unit : uint8_t {
  kOne,
  kBatchSize,
  kSampleIndex,  ///< The place in the batch of the sample that holds the element.
  kUnknown,      ///< It depends on the batch in some other way. That does no harm until its value is needed.
};

struct Number {
  double value = 0;
  Unit unit = Unit::kOne;

  bool is_plain() const { return unit == Unit::kOne; }
  /// These two refuse a number that depends on the batch. Integers saturate at ±2^61, so that two can be added.
  double plain() const;
  int64_t integer() const;

  bool operator==(const Number& other) const = default;
};

inline constexpr Number kUnknownNumber = {0, Unit::kUnknown};

/// An integer that has been rounded to f64, and may not be an end of int64. Only those are held as ±2^63.
double avoid_int64_limits(double integer);
/// An integer of the model in f64, by that rule.
double int64_as_double(int64_t integer);

/// Any opcode of one or two operands. It takes the batch to have at least one sample.
Number fold(Opcode opcode, Number a, Number b = {});

}  // namespace lazuli::onnx_import
