// One element of a tensor that is known at import, and constant folding on such elements.
//
// Exported models compute their shapes at run time, with chains such as Shape -> Gather -> Mul -> Reshape. These have
// to be folded, although the free dimensions have no sizes yet. So a Number may be symbolic. For an input of shape
// [batch, length], Shape gives those two, and their product is `batch * length`.
#pragma once

#include <cstdint>
#include <optional>

#include "lazuli/device/kernel/formula.h"
#include "lazuli/device/tensor/dim.h"

namespace lazuli::onnx_import {

/// A plain number, or an expression of free dimensions. A float may be such an expression over a whole denominator.
class Number {
 public:
  Number(Exact value = 0) : value_(value) {}  // NOLINT(google-explicit-constructor)
  /// `is_size` promises that it is not negative in any run that succeeds, whatever the bounds of its expression are.
  static Number ratio(Dim numerator, int32_t denominator, bool is_size);
  static Number of_size(Dim size) { return ratio(size, 1, /*is_size=*/true); }

  bool is_plain() const { return numerator_ == 0; }
  /// Returns the value, and refuses one that is symbolic.
  Exact plain() const;
  /// Like plain(), but also refuses a fraction or NaN. The result saturates at ±2^61, so that adding two is safe.
  int64_t integer() const;
  /// Like integer(), but it may be symbolic.
  Dim whole() const;

  /// These two are for a symbolic number.
  Dim numerator() const { return numerator_; }
  int32_t denominator() const { return denominator_; }
  /// Whether it is surely 0 or more.
  bool is_nonnegative() const { return is_plain() ? value_ >= 0 : is_size_; }

  bool operator==(const Number& other) const {
    return value_ == other.value_ && numerator_ == other.numerator_ && denominator_ == other.denominator_;
  }

 private:
  Exact value_;
  Dim numerator_;
  int32_t denominator_ = 1;
  bool is_size_ = false;
};

/// Folds an opcode of one or two operands, of which at least one is symbolic. Division is exact. There is no result if
/// a Number cannot express it, or if it is a comparison that depends on the sizes.
std::optional<Number> fold_symbolic(Opcode opcode, const Number& a, const Number& b = {});

/// Rounds a symbolic number towards zero.
std::optional<Number> truncated_symbolic(const Number& x);

}  // namespace lazuli::onnx_import
