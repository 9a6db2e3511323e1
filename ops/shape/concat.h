// Joining and cutting along an axis. These take any type.
#pragma once

#include <cstdint>
#include <vector>

#include "lazuli/device/device_operation.h"
#include "lazuli/graph/graph.h"

namespace lazuli {

TensorRef concat(const std::vector<TensorRef>& parts, int64_t axis, Caller caller = Caller::current());
/// From `start` up to but not including `stop`. Negative numbers count from the end.
TensorRef slice(const Arg& x, int64_t axis, Dim start, Dim stop);
/// `times` copies of x, concatenated.
TensorRef repeat(const Arg& x, int64_t axis, Dim times);

/// Inputs: the parts.
class Concat final : public DeviceOperation {
 public:
  explicit Concat(int64_t axis);
  absl::StatusOr<TensorType> result_type(Operands inputs) const override;
  void emit(Recorder& recorder, Operands inputs, const Operand& output) const override;

  int64_t axis() const { return axis_; }

 private:
  int64_t axis_;
};

/// Inputs: x.
class Slice final : public DeviceOperation {
 public:
  Slice(int64_t axis, Dim start, Dim stop);
  absl::StatusOr<TensorType> result_type(Operands inputs) const override;
  void emit(Recorder& recorder, Operands inputs, const Operand& output) const override;

  int64_t axis() const { return axis_; }
  int64_t start() const { return start_.size(); }
  int64_t stop() const { return stop_.size(); }

 private:
  int64_t axis_;
  Dim start_;
  Dim stop_;
};

/// Inputs: the gradient of a slice that begins at `start`, which is not negative. Gives the gradient of x, by padding
/// it with zeros to `size` elements along the axis.
class SliceBackward final : public DeviceOperation {
 public:
  SliceBackward(int64_t axis, int64_t start, int64_t size);
  absl::StatusOr<TensorType> result_type(Operands inputs) const override;
  void emit(Recorder& recorder, Operands inputs, const Operand& output) const override;

 private:
  int64_t axis_;
  int64_t start_;
  int64_t size_;
};

/// Inputs: x.
class Repeat final : public DeviceOperation {
 public:
  Repeat(int64_t axis, Dim times);
  absl::StatusOr<TensorType> result_type(Operands inputs) const override;
  void emit(Recorder& recorder, Operands inputs, const Operand& output) const override;

 private:
  int64_t axis_;
  Dim times_;
};

}  // namespace lazuli
