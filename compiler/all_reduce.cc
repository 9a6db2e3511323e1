#include "lazuli/compiler/all_reduce.h"

#include "lazuli/base/status.h"
#include "lazuli/device/kernel/recorder.h"

namespace lazuli {

absl::StatusOr<TensorType> AllReduce::result_type(Operands inputs) const {
  LZ_RETURN_IF_ERROR(expect(inputs, {kAnyFloat}));
  if (inputs[0].shape().batched()) return invalid("it cannot sum %s, which has a batch", inputs[0].shape().to_string());
  return inputs[0].type;
}

void AllReduce::emit(Recorder& recorder, Operands inputs, const Operand& output) const {
  recorder.copy(output.shape(), dense_view(inputs[0]), dense_view(output));
}

TensorRef all_reduce(const TensorRef& x) { return add_node({.primitive = std::make_shared<AllReduce>()}, {x}); }

}  // namespace lazuli
