#pragma once

#include "lazuli/graph/graph_data.h"

namespace lazuli {

/// The sum of a tensor over the ranks. Its kernel puts this rank's term in a bucket, and a JointUpdate does the rest.
class AllReduce final : public DeviceOperation {
 public:
  AllReduce() : DeviceOperation("AllReduce") {}
  absl::StatusOr<TensorType> result_type(Operands inputs) const override;
  void emit(Recorder& recorder, Operands inputs, const Operand& output) const override;
};

/// For a trainer's updates alone. Ranks whose share of the batch is empty add nothing.
TensorRef all_reduce(const TensorRef& x);

}  // namespace lazuli
