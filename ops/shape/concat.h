// Joining and cutting along an axis other than the batch. These take i32 tensors too.
#pragma once

#include <cstdint>
#include <vector>

#include "lazuli/device/device_operation.h"
#include "lazuli/graph/graph.h"

namespace lazuli {

TensorRef concat(const std::vector<TensorRef>& parts, int64_t axis, Caller caller = Caller::current());
/// From `start` up to but not including `stop`. Negative bounds count from the end.
TensorRef slice(const Arg& x, int64_t axis, int64_t start, int64_t stop);
/// `times` copies of x, concatenated.
TensorRef repeat(const Arg& x, int64_t axis, int64_t times);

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
  Slice(int64_t axis, int64_t start, int64_t stop);
  absl::StatusOr<TensorType> result_type(Operands inputs) const override;
  void emit(Recorder& recorder, Operands inputs, const Operand& output) const override;

  int64_t axis() const { return axis_; }
  int64_t start() const { return start_; }
  int64_t stop() const { return stop_; }

 private:
  int64_t axis_;
  int64_t start_;
  int64_t stop_;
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
  Repeat(int64_t axis, int64_t times);
  absl::StatusOr<TensorType> result_type(Operands inputs) const override;
  void emit(Recorder& recorder, Operands inputs, const Operand& output) const override;

 private:
  int64_t axis_;
  int64_t times_;
};

}  // namespace lazuli
