// One element of a tensor that is known at import, and constant folding on such elements.
//
// Exported models compute their shapes at run time, with chains such as Shape -> Gather -> Mul -> Reshape. These have
// to be folded, although the batch size is not known yet. So a Number is symbolic: it is `value` times a unit, and the
// unit may be the batch size. For an input of shape [batch, 128], Shape gives {1, kBatchSize} and {128, kOne}, and
// their product is {128, kBatchSize}.
#pragma once

#include <cstdint>

#include "lazuli/device/kernel/formula.h"

namespace lazuli::onnx_import {

enum class Unit : uint8_t {
  kOne,          ///< A plain number.
  kBatchSize,    ///< The number of samples in the batch.
  kSampleIndex,  ///< The index, within the batch, of the sample that holds the element.
  kUnknown,      ///< Some other function of the batch. This is an error only once the value is needed.
};

struct Number {
  double value = 0;
  Unit unit = Unit::kOne;

  bool is_plain() const { return unit == Unit::kOne; }
  /// Returns the value, and refuses one that depends on the batch.
  double plain() const;
  /// Like plain(), but also refuses a fraction or NaN. The result saturates at ±2^61, so that adding two is safe.
  int64_t integer() const;

  bool operator==(const Number& other) const = default;
};

inline constexpr Number kUnknownNumber = {0, Unit::kUnknown};

/// Converts an int64 of the model to a double. Exporters use INT64_MIN and INT64_MAX as sentinels, such as "slice to
/// the end". Only those two become ±2^63, so that they can be told from their neighbours.
double int64_as_double(int64_t integer);
/// Moves an integer that was merely rounded to ±2^63 to the next double towards zero, as int64_as_double does.
double avoid_int64_limits(double integer);

/// Constant-folds an opcode of one or two operands, in double precision. It assumes that the batch is not empty.
Number fold(Opcode opcode, Number a, Number b = {});

}  // namespace lazuli::onnx_import
