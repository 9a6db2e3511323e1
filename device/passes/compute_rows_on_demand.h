// Finds the tensors of a large table's size that need no memory, because their readers can compute the rows that they
// need. That is fusion a block of rows at a time, and it has two forms:
//
// - A table's gradient. Transposed SpMMs write it, and maps, reductions and checks read all of it in order. The update
//   then sums a few rows and applies them at once.
// - A table that a map computes, as weights plus a factoriser, and that only SpMMs read. They apply the map to the rows
//   that the batch names. A chain of maps becomes one, which leaves the others for remove-dead-kernels.
//
//     spmm_transposed [batch, 8, 64]                spmm_transposed [batch, 8, 64]
//       %3 = spmm_transposed("i", "g")                %3 = spmm_transposed("i", "g")
//     map [64000]                          =>       map [1, 1000, 64]
//       v0 = sub("w", %3)                             v0 = sub("w", %3)
//       "w" = v0                                      "w" = v0
//                                                   %3: f32[1000, 64] computed on demand
//
// Each such map or reduction gets the domain [copies, rows, width], where row r of copy c is row c * rows + r of the
// table. There are several copies where a factoriser repeats. A check gets the domain [rows, width].
//
// All of these kernels are in f32 and outside tiled phases, and none works on two such tensors.
#pragma once

#include "lazuli/device/kernel/plan.h"

namespace lazuli {

/// It does nothing unless the back end declares Limits::computes_rows_on_demand, or Limits::min_on_demand_bytes for
/// the gradients alone.
void compute_rows_on_demand(Plan& plan, const Limits& limits);

/// Whether a map can be run at scattered rows, as far as `view` goes: it is one value, or has rows of adjacent
/// elements.
bool has_rows_to_gather(const View& view);

}  // namespace lazuli
