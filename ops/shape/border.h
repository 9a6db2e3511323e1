// Padding a tensor with a constant, which `pad` and the pools share.
#pragma once

#include "lazuli/device/kernel/recorder.h"
#include "lazuli/graph/graph.h"

namespace lazuli {

/// The number of elements of padding before and after each axis.
struct Border {
  explicit Border(int rank) : before(rank, 0), after(rank, 0) {}

  /// The shape that a tensor of `shape` has once it is padded.
  Shape around(Shape shape) const;
  bool empty() const;

  Sizes before;
  Sizes after;
};

/// Inputs: x.
class Pad final : public DeviceOperation {
 public:
  Pad(const Border& border, Exact value);

  const Border& border() const { return border_; }
  Exact value() const { return value_; }
  absl::StatusOr<TensorType> result_type(Operands inputs) const override;
  void emit(Recorder& recorder, Operands inputs, const Operand& output) const override;

 private:
  Border border_;
  Exact value_;
};

/// Pads `x` with `value`. If the border is empty, this returns `x` itself.
TensorRef with_border(const TensorRef& x, const Border& border, Exact value);

}  // namespace lazuli
