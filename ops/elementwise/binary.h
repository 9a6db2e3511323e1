// Arithmetic on two tensors, or a tensor and a number. They broadcast as in NumPy, while the batch stays the first
// axis.
#pragma once

#include <cstdint>

#include "lazuli/device/kernel/formula_operation.h"
#include "lazuli/graph/graph.h"

namespace lazuli {

TensorRef add(const Arg& a, const Arg& b);
TensorRef sub(const Arg& a, const Arg& b);
TensorRef mul(const Arg& a, const Arg& b);
TensorRef div(const Arg& a, const Arg& b);
/// a^b, as in C.
TensorRef pow(const Arg& a, const Arg& b);
/// In these two, a tie shares the gradient evenly.
TensorRef minimum(const Arg& a, const Arg& b);
TensorRef maximum(const Arg& a, const Arg& b);

inline TensorRef operator+(const Arg& a, const Arg& b) { return add(a, b); }
inline TensorRef operator-(const Arg& a, const Arg& b) { return sub(a, b); }
inline TensorRef operator*(const Arg& a, const Arg& b) { return mul(a, b); }
inline TensorRef operator/(const Arg& a, const Arg& b) { return div(a, b); }

enum class BinaryKind : uint8_t { kAdd, kSub, kMul, kDiv, kMinimum, kMaximum, kPow };

/// Inputs: a, b.
class Binary final : public FormulaOperation {
 public:
  explicit Binary(BinaryKind kind);
  BinaryKind kind() const { return kind_; }
  Scalar formula(const Point& point) const override;

 private:
  BinaryKind kind_;
};

}  // namespace lazuli
