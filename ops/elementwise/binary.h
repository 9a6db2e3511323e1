// Arithmetic on two tensors, or a tensor and a number. They broadcast as in NumPy, while the batch stays the first
// axis. Integers wrap around.
#pragma once

#include <cstdint>

#include "lazuli/device/kernel/formula_operation.h"
#include "lazuli/graph/graph.h"

namespace lazuli {

TensorRef add(const Arg& a, const Arg& b);
TensorRef sub(const Arg& a, const Arg& b);
TensorRef mul(const Arg& a, const Arg& b);
/// Integers are divided towards zero. In this and the next two, an integer divisor of 0 fails the run.
TensorRef div(const Arg& a, const Arg& b);
/// The exact remainder of a / b, with the sign of a, as in C.
TensorRef fmod(const Arg& a, const Arg& b);
/// The same with the sign of b, as in Python.
TensorRef remainder(const Arg& a, const Arg& b);
/// a^b of floats, as in C.
TensorRef pow(const Arg& a, const Arg& b);
/// In these two, a tie shares the gradient evenly. Of bools they are "and" and "or".
TensorRef minimum(const Arg& a, const Arg& b);
TensorRef maximum(const Arg& a, const Arg& b);

inline TensorRef operator+(const Arg& a, const Arg& b) { return add(a, b); }
inline TensorRef operator-(const Arg& a, const Arg& b) { return sub(a, b); }
inline TensorRef operator*(const Arg& a, const Arg& b) { return mul(a, b); }
inline TensorRef operator/(const Arg& a, const Arg& b) { return div(a, b); }

enum class BinaryKind : uint8_t { kAdd, kSub, kMul, kDiv, kMinimum, kMaximum, kPow, kFmod, kRemainder };

/// Inputs: a, b.
class Binary final : public FormulaOperation {
 public:
  explicit Binary(BinaryKind kind);
  BinaryKind kind() const { return kind_; }
  absl::StatusOr<TensorType> result_type(Operands inputs) const override;
  void emit(Recorder& recorder, Operands inputs, const Operand& output) const override;
  /// Whether it fails on operands of `dtype` if the second is 0.
  bool checks_divisor(DType dtype) const;
  Scalar formula(const Point& point) const override;

 private:
  BinaryKind kind_;
};

}  // namespace lazuli
