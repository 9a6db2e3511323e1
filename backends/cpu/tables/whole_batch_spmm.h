// SpMMs with large tables, whose results add up in one tensor.
//
// A tile of samples would read each row of such a table about once, from memory. The whole batch reads it many times.
// So the rows that the batch names are numbered, and copied a panel of columns at a time into compact memory, where the
// frequent ones stay in the cache while the whole batch goes through that panel. All workers share each of these steps:
//
//     list the entries of each chunk of the batch in all tables, and mark their rows
//     number the marked rows, and put those numbers into the lists
//     for as many panels at a time as there are workers
//       gather the marked rows, or compute them         this is where a factoriser is added
//       sum each chunk's lists in each panel
//
// Panels do not pay if the batch reads few rows twice or names very many, nor for a stored table that is no wider than
// a panel. The workers then divide the batch, and read the rows where they lie, or compute one for each entry.
#pragma once

#include <memory>
#include <vector>

#include "lazuli/backends/cpu/schedule/stage.h"

namespace lazuli::cpu {

struct SpmmTerm {
  const Kernel* spmm;
  /// The map that computes the table on demand, or null if that is stored.
  const Kernel* table_map;
};

/// The kernels and `simd` have to outlive the result.
std::unique_ptr<Stage> make_whole_batch_spmm(const std::vector<SpmmTerm>& terms, const Primitives& simd);

}  // namespace lazuli::cpu
