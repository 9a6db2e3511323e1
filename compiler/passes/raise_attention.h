// Finds attention that is written out, as exporters do, and gives it to the device's attention kernels. The scores are
// then never in memory.
//
//   s = Matmul q, kᵀ
//   w = Softmax (s * scale + mask)     =>      y = Attention(scale, rule=plain) q, k, v, mask
//   y = Matmul w, v
//
// The scale may also stand on q and k, there may be several masks, and a `where` may replace NaN weights by 0. An
// AttentionRule keeps what the formula as written makes of empty rows, and of values that are not finite.
#pragma once

#include <absl/status/statusor.h>

#include "lazuli/compiler/rewrite/computation.h"

namespace lazuli {

absl::StatusOr<Computation> raise_attention(const Computation& source, const CompileMode& mode);

}  // namespace lazuli
