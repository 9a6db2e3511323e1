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

/// Inputs: indices, and the gradient of their rows. Gives that of the table, which has `rows`.
class EmbeddingBackward final : public DeviceOperation {
 public:
  explicit EmbeddingBackward(int64_t rows)
      : DeviceOperation("EmbeddingBackward", Attributes{{"rows", rows}}), rows_(rows) {}

  absl::StatusOr<TensorType> result_type(Operands inputs) const override;
  void emit(Recorder& recorder, Operands inputs, const Operand& output) const override;

 private:
  int64_t rows_;
};

}  // namespace lazuli
