#pragma once

#include "lazuli/graph/graph_data.h"

namespace lazuli {

/// The sum of a tensor over the ranks. Its kernel only copies this rank's term into a bucket. A JointUpdate cuts the
/// step there, and does the summing.
class AllReduce final : public DeviceOperation {
 public:
  AllReduce() : DeviceOperation("AllReduce") {}
  absl::StatusOr<TensorType> result_type(Operands inputs) const override;
  void emit(Recorder& recorder, Operands inputs, const Operand& output) const override;
};

/// Only a trainer's updates may depend on the result. A rank whose share of the batch is empty adds nothing.
TensorRef all_reduce(const TensorRef& x);

}  // namespace lazuli
