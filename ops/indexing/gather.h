#pragma once

#include <cstdint>

#include "lazuli/device/device_operation.h"
#include "lazuli/graph/graph.h"

namespace lazuli {

/// PyTorch's gather. For axis 1 of three, result[i, j, k] = x[i, indices[i, j, k], k]. So the result has the shape of
/// `indices`, which has x's rank and is no larger than x on the other axes. An index of -1 gives 0. x may be of any
/// type.
TensorRef gather(const Arg& x, const Arg& indices, int64_t axis);

/// x[..., indices[i], ...] along `axis`, for each i of one list that serves all samples. The rest is as for gather.
TensorRef index_select(const Arg& x, const Arg& indices, int64_t axis);

struct GatherForm {
  int64_t axis = 0;
  /// If so, this is index_select: the indices are one list for all positions on the other axes.
  bool shares_indices = false;
};

/// Internal: one of the two, and its transpose, which adds `picked` up in zeros of `shape`.
TensorRef add_gather(const Arg& x, const Arg& indices, GatherForm form);
TensorRef add_gather_backward(const TensorRef& picked, const TensorRef& indices, GatherForm form, const Shape& shape);

/// Inputs: x, indices.
class Gather final : public DeviceOperation {
 public:
  explicit Gather(GatherForm form);
  GatherForm form() const { return form_; }
  absl::StatusOr<TensorType> result_type(Operands inputs) const override;
  void emit(Recorder& recorder, Operands inputs, const Operand& output) const override;

 private:
  GatherForm form_;
};

}  // namespace lazuli
