// A border of one value around a tensor.
#pragma once

#include "lazuli/device/kernel/recorder.h"
#include "lazuli/graph/graph.h"

namespace lazuli {

/// How wide it is at both ends of each axis.
struct Border {
  explicit Border(int rank) : before(rank, 0), after(rank, 0) {}

  Shape around(Shape shape) const;
  bool empty() const;

  Sizes before;
  Sizes after;
};

/// Inputs: x.
class Pad final : public DeviceOperation {
 public:
  Pad(const Border& border, double value);

  const Border& border() const { return border_; }
  double value() const { return value_; }
  absl::StatusOr<TensorType> result_type(Operands inputs) const override;
  void emit(Recorder& recorder, Operands inputs, const Operand& output) const override;

 private:
  Border border_;
  double value_;
};

TensorRef with_border(const TensorRef& x, const Border& border, double value);
/// For a DeviceOperation's own use. It may be `x` itself.
Operand with_border(Recorder& recorder, const Operand& x, const Border& border, double value);

}  // namespace lazuli
