// Mixed precision. Large matmuls read copies of their inputs that are rounded to 16 bits, and still sum in f32:
//
//     matmul y = x * w        =>        map    x16 = cast(x, bf16)
//                                       map    w16 = cast(w, bf16)
//                                       matmul y = x16 * w16
//
// A tensor is rounded once for all matmuls that read it, and fusion later moves that map into the kernel that writes
// the tensor. On a device without such a matmul nothing changes, since rounding would only lose time and digits there.
#pragma once

#include "lazuli/device/kernel/plan.h"

namespace lazuli {

void narrow_matmuls(Plan& plan, DType precision, const Limits& limits);

}  // namespace lazuli
