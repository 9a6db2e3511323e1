#pragma once

#include "lazuli/device/device_operation.h"
#include "lazuli/graph/graph.h"

namespace lazuli {

/// A concat along the first axis that writes only `added`. The result has to be given the memory of `old`.
TensorRef append(const TensorRef& old, const TensorRef& added);

/// Inputs: old, added.
class Append final : public DeviceOperation {
 public:
  Append() : DeviceOperation("Append", Attributes()) {}
  absl::StatusOr<TensorType> result_type(Operands inputs) const override;
  void emit(Recorder& recorder, Operands inputs, const Operand& output) const override;
};

}  // namespace lazuli
