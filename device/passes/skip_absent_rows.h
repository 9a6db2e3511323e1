// Lets an update leave out the rows of a table that the batch does not name, if it would only write back what they
// hold. A lazy optimiser says that with a count of each row's entries, which is a transposed SpMM of ones:
//
//     %4 = spmm_transposed("i", ones)
//     %5 = spmm_transposed("i", "g")               %5 = spmm_transposed("i", "g")
//     map [1, 1000, 64]                            map [1, 1000, 64] in the rows that are present
//       v0 = sub("w", %5)                 =>         v0 = sub("w", %5)
//       v1 = equal(%4, 0)                            "w" = v0
//       v2 = where(v1, "w", v0)
//       "w" = v2
//
// The gradient has to be one that is computed on demand, from the same indices as the count.
#pragma once

#include "lazuli/device/kernel/plan.h"

namespace lazuli {

void skip_absent_rows(Plan& plan);

}  // namespace lazuli
