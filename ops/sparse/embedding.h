#pragma once

#include "lazuli/device/device_operation.h"
#include "lazuli/graph/graph.h"

namespace lazuli {

/// The row of `table` [n, m] for each index, which appends an axis of m. An index of -1 gives zeros.
TensorRef embedding(const Arg& indices, const Arg& table);

/// Inputs: indices, table.
class Embedding final : public DeviceOperation {
 public:
  Embedding() : DeviceOperation("Embedding", Attributes()) {}
  absl::StatusOr<TensorType> result_type(Operands inputs) const override;
  void emit(Recorder& recorder, Operands inputs, const Operand& output) const override;
};

}  // namespace lazuli
