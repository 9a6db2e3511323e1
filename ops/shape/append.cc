#include "lazuli/ops/shape/append.h"

#include "lazuli/device/kernel/recorder.h"
#include "lazuli/graph/operation.h"
#include "lazuli/ops/shape/concat.h"

namespace lazuli {

absl::StatusOr<TensorType> Append::result_type(Operands inputs) const { return Concat(0).result_type(inputs); }

void Append::emit(Recorder& recorder, Operands inputs, const Operand& output) const {
  recorder.copy(inputs[1].shape(), dense_view(inputs[1]), dense_view(output, inputs[0].shape().elements()));
}

TensorRef append(const TensorRef& old, const TensorRef& added) {
  return add_node({.primitive = std::make_shared<Append>(), .crosses_samples = old.shape().batched()}, {old, added});
}

}  // namespace lazuli
