// The gradient of a large table, in a form from which any row can be had at little cost, so that it is never stored.
//
// Row r of the gradient is the sum of the dense rows whose indices name r. Most rows of a table have few such terms or
// none. For those it is enough to sort the entries by row: whoever reads the row adds them up. But a few rows, the hot
// ones, have most of the entries, and would fetch the dense rows from memory over and over. They are summed beforehand,
// a panel of columns at a time, in the cache. A sample of the entries says which they are.
//
// Several tables whose gradients sum the same dense rows are taken as one long table, so that those are fetched once.
//
// The hot rows take at most a quarter of the table's memory, or 20 MB. All else grows with the batch alone. The order
// of each sum depends only on the indices, and not on the number of threads.
#pragma once

#include <unordered_map>
#include <vector>

#include "lazuli/backends/cpu/runtime/blocks.h"
#include "lazuli/backends/cpu/schedule/stage.h"
#include "lazuli/backends/cpu/tables/entry_sort.h"
#include "lazuli/backends/cpu/tables/whole_batch.h"

namespace lazuli::cpu {

struct RowRange {
  int64_t first;
  int64_t count;

  int64_t end() const { return first + count; }
};

/// Whether two transposed SpMMs sum the same dense matrix.
bool share_dense_rows(const Kernel& a, const Kernel& b);

/// As a stage it prepares that form. The rest is for later stages of the same step, on any number of threads.
class TableGradient final : public Stage {
 public:
  /// `kernels` are transposed SpMMs in f32 of one width. They and `simd` have to outlive this. The tensors that they
  /// write follow each other in the long table.
  TableGradient(const std::vector<const Kernel*>& kernels, const Primitives& simd);

  absl::Status run(const Launch& launch, Workers& workers) override;
  void count_memory(int64_t batch, const Workers& workers, StageMemory& memory) const override;

  /// The rows of one of those tensors in the long table.
  RowRange rows_of(int tensor) const { return tables_.at(tensor); }
  int64_t width() const { return width_; }

  /// No element has a larger magnitude. It is NaN or infinite if an operand is, even one that no entry names.
  double bound() const { return bound_; }
  /// The most entries that there can be at this batch size.
  int64_t max_entries(int64_t batch) const;

  /// The entries of the rows from `row` on, sorted by row. A row has entries if and only if an index names it, which
  /// lazy optimisers rely on.
  std::span<const Entry> entries_from(int64_t row) const;
  /// Writes the row of the first of `entries` to `out`, or adds it, and returns the entries after that row.
  std::span<const Entry> sum_row(std::span<const Entry> entries, float* out, bool accumulate) const;
  /// Writes or adds `count` rows from `first` on to consecutive memory. A row without entries is zero.
  void sum_rows(int64_t first, int64_t count, float* out, bool accumulate) const;

 private:
  /// The kernels that sum one dense matrix.
  struct Term {
    const Kernel& first() const { return *kernels[0].kernel; }
    int64_t chunk_rows() const { return limit_chunk_rows(512, slots); }

    std::vector<JoinedKernel> kernels;
    /// These are of all its kernels together.
    int64_t slots = 0;
    bool has_weights = false;
    /// In the current step: its dense rows, and their numbers as Entry::source, which counts through all terms.
    const float* dense = nullptr;
    int64_t first_source = 0;
    int64_t end_source = 0;
  };

  /// Some rows of one term, on their way through run().
  struct Chunk;
  /// What depends on the batch size, and the three kinds of memory.
  struct BatchSizes;
  struct Scratch;
  struct Shared;
  struct Kept;

  BatchSizes sizes_for(int64_t batch, const Workers& workers) const;
  void list_chunks(const Launch& launch, Workers& workers, const BatchSizes& sizes, Shared& shared);
  void choose_hot_rows(Workers& workers, const BatchSizes& sizes, Shared& shared) const;
  int64_t count_cold_entries(Workers& workers, const BatchSizes& sizes, const Shared& shared) const;
  void split_chunk(Chunk& chunk, const RowNumbers& hot, const Scratch& scratch, Entry* cold) const;
  float sum_hot_rows(Workers& workers, const BatchSizes& sizes, const Shared& shared) const;
  float sum_hot_columns(std::span<const Chunk> chunks, int64_t column, int64_t columns, float* copy) const;
  float find_largest_dense(Workers& workers, const BatchSizes& sizes, const Shared& shared) const;
  /// The sums of the hot rows from `column` to the end of its panel.
  Block hot_sums_from(int64_t column) const;
  void copy_hot_row(int64_t number, float* out, bool accumulate) const;

  const Primitives& simd_;
  std::vector<Term> terms_;
  std::unordered_map<int, RowRange> tables_;
  int64_t rows_ = 0;
  int64_t width_;
  bool has_weights_ = false;

  /// A hot row has one entry, whose source is the complement of its number.
  std::span<const Entry> entries_;
  /// The sums of the hot rows, in panels of kPanelColumns.
  float* hot_sums_ = nullptr;
  int64_t hot_rows_ = 0;
  double bound_ = 0;
};

}  // namespace lazuli::cpu
