// The one decomposition of attention, which all back ends without attention kernels share.
//
//   y = Attention q, k, v     =>      s = Matmul q, (Transpose k)
//                                     w = Softmax (s / √depth, masked)
//                                     y = Matmul w, v
//
// ops/nn/hidden_values.h keeps values that are not finite from the queries that cannot see them.
//
// An attention stays whole if the device takes its kernel. If it is differentiated, the device has to take the backward
// kernel too, and only first derivatives by q, k and v may be needed. It then keeps what the backward kernel reads:
//
//   y = Attention q, k, v     =>      y, statistics = AttentionForward q, k, v
#pragma once

#include <absl/status/statusor.h>

#include "lazuli/compiler/rewrite/computation.h"
#include "lazuli/ops/nn/attention_operation.h"

namespace lazuli {

absl::StatusOr<Computation> decompose_attention(const Computation& source, const CompileMode& mode);

/// The decomposition of one node, whatever kernels the device has. It is not valid unless that is an Attention.
TensorRef decompose_if_attention(const TensorRef& node);

/// Whether the device's kernels compute `attention` of `inputs`, and its derivatives by q, k and v up to this order.
bool has_kernels_for(const Attention& attention, Operands inputs, int order, const Limits& limits);

}  // namespace lazuli
