// Work on scattered rows of a table.
#pragma once

#include <memory>
#include <span>

#include "lazuli/backends/cpu/tables/whole_batch.h"

namespace lazuli::cpu {

/// Some columns of some rows.
struct RowSelection {
  std::span<const int32_t> rows;
  int64_t column;
  int64_t columns;
};

/// Copies `selection` of the matrix `from` to consecutive memory.
void gather_rows(const Primitives& simd, Source from, const RowSelection& selection, float* to);

/// Runs a map over [copies, rows, width] at chosen rows. It gathers a block of them from each input, runs the formula
/// on those as one flat array, and scatters the outputs. So short rows cost no more dispatch than long ones.
class GatheredMap {
 public:
  /// `map` reads or writes the tensor `on_demand`, and all of its views pass has_rows_to_gather. The arguments have to
  /// outlive this.
  GatheredMap(const Kernel& map, int on_demand, const Primitives& simd);
  GatheredMap(const GatheredMap&) = delete;
  GatheredMap& operator=(const GatheredMap&) = delete;

  int64_t scratch_bytes() const;
  double cycles_per_element() const { return routine_->cycles_per_point(); }

  /// `compact` stands for the tensor that has no memory, and has the selected elements of it side by side.
  void run(const Launch& launch, const RowSelection& selection, float* compact, std::byte* scratch) const;

 private:
  struct Scratch;

  float* row_of(const View& view, const Launch& launch, int32_t row) const;

  const Kernel& map_;
  int on_demand_;
  const Primitives& simd_;
  /// A block holds at least a row.
  int64_t block_elements_;
  /// `map_` over a block, where each view is one value or the gathered elements.
  Kernel flat_;
  std::unique_ptr<Routine> routine_;
};

}  // namespace lazuli::cpu
