// The transposed SpMM, which is the gradient of a sparse table.
//
// Adding each slot's term to the table as it comes would read and write a row of the table for every slot. Instead, a
// counting sort transposes a chunk of the sparse matrix into a list of dense rows for each index. Each row of the table
// is then summed in registers, and written once for each chunk. For example:
//
//     indices  [[4, -1,  7],      targets  4, 7
//               [-1, -1, -1],  => ends     2, 3
//               [4, -1, -1]]      sources  0, 2, 0
//
// Workers that divide the width all need the same lists. So the lists are this routine's packed input, made once.
#include <bit>

#include "lazuli/backends/cpu/sparse/routines.h"
#include "lazuli/backends/cpu/sparse/row_summer.h"
#include "lazuli/backends/cpu/sparse/sparse_routine.h"
#include "lazuli/base/host_memory.h"

namespace lazuli::cpu {
namespace {

class SpmmTransposedRoutine final : public SparseRoutine {
 public:
  SpmmTransposedRoutine(const Kernel& kernel, const Primitives& simd)
      : SparseRoutine(kernel, simd),
        kernel_(kernel),
        // Each chunk reads and writes the table. With about as many rows as that has, it repays the traffic.
        chunk_rows_(limit_chunk_rows(std::clamp<int64_t>(std::bit_ceil<uint64_t>(limit_), 128, 8192))),
        summer_(simd, {.lists = std::min<int64_t>(limit_, chunk_rows_ * slots_),
                       .entries = chunk_rows_ * slots_,
                       .source_rows = chunk_rows_,
                       .has_weights = has_values()}) {}

  /// It holds the lists, a panel, and for each index either a counter of the sort or a total of add_scalars().
  int64_t scratch_bytes() const override {
    const int64_t bytes_per_index = is_scalar() ? sizeof(double) : sizeof(int32_t);
    return summer_.list_bytes() + summer_.panel_bytes() + (int64_t{limit_} + 1) * bytes_per_index;
  }

  std::optional<Grain> grain(int /*axis*/) const override { return Grain{.unit = kMaxLanes, .least = 2 * kMaxLanes}; }

  /// Each part of the copy is the lists of one chunk.
  std::optional<Packing> packing(int64_t batch) const override {
    const int64_t chunks = divide_up(kernel_.extent(kRows, batch), chunk_rows_);
    return Packing{.input = 0, .bytes = chunks * summer_.list_bytes(), .parts = chunks};
  }

  void pack(const Call& call, std::byte* copy, int64_t first, int64_t count) const override {
    for (int64_t chunk = first; chunk < first + count; ++chunk) {
      sort_by_index(call, chunk, copy + chunk * summer_.list_bytes());
    }
  }

  void run(const Call& call) const override {
    if (is_scalar() && limit_ <= call.extents[kRows]) return add_scalars(call);

    const Block table = {call.cursors[output_].floats(), table_row_stride_, 1, limit_, call.extents[kWidth]};
    if (!call.cursors[output_].accumulate && !overwrites_table(call, /*chunk=*/0)) {
      for (int64_t row = 0; row < table.rows; ++row)
        std::fill_n(table.data + row * table.row_stride, table.columns, 0.0F);
    }

    std::byte* const panel = call.scratch + summer_.list_bytes();
    for (int64_t chunk = 0; chunk * chunk_rows_ < call.extents[kRows]; ++chunk) {
      const bool is_sorted = call.packed != nullptr;
      std::byte* const lists = is_sorted ? call.packed + chunk * summer_.list_bytes() : call.scratch;
      if (!is_sorted) sort_by_index(call, chunk, lists);

      const Slots<float> dense = slots_of(call, 1, chunk * chunk_rows_);
      summer_.sum(summer_.lists_in(lists), panel, {dense.data, dense.row_stride}, rows_of(call, chunk), table,
                  /*accumulate=*/!overwrites_table(call, chunk));
    }
  }

 private:
  int64_t rows_of(const Call& call, int64_t chunk) const {
    return std::min(chunk_rows_, call.extents[kRows] - chunk * chunk_rows_);
  }

  /// Whether a chunk of this many rows has enough slots to repay a pass over all indices. Otherwise the sort visits
  /// only the indices that occur, so that the size of the table costs no time.
  bool visits_every_index(int64_t rows) const { return limit_ <= rows * slots_; }

  /// Whether the chunk is the first to write the table, and has a list for every index, even an empty one. It then
  /// overwrites the whole table, which need not be cleared first.
  bool overwrites_table(const Call& call, int64_t chunk) const {
    return chunk == 0 && !call.cursors[output_].accumulate && visits_every_index(rows_of(call, 0));
  }

  std::byte* memory_per_index(const Call& call) const {
    return call.scratch + summer_.list_bytes() + summer_.panel_bytes();
  }

  /// Makes the chunk's lists, in `memory`.
  void sort_by_index(const Call& call, int64_t chunk, std::byte* memory) const {
    const RowLists lists = summer_.lists_in(memory);
    auto* const counters = reinterpret_cast<int32_t*>(memory_per_index(call));
    const int64_t rows = rows_of(call, chunk);
    const Slots<uint32_t> indices = indices_of(call, chunk * chunk_rows_);
    const Slots<float> values = values_of(call, chunk * chunk_rows_);

    const auto for_each_present_slot = [&, slots = slots_, limit = limit_](auto visit) {
      for (int32_t row = 0; row < rows; ++row) {
        for (int64_t slot = 0; slot < slots; ++slot) {
          if (const uint32_t index = indices(row, slot); index < limit) visit(index, row, slot);
        }
      }
    };

    // Without a branch: the target is always written, and the next overwrites one that is not wanted.
    int64_t list_count = 0;
    const auto add_list_if = [&](bool is_wanted, uint32_t index) {
      lists.targets[list_count] = static_cast<int32_t>(index);
      list_count += is_wanted ? 1 : 0;
    };

    // Count how often each index occurs, and give it a list.
    if (visits_every_index(rows)) {
      const bool keeps_empty_lists = overwrites_table(call, chunk);
      std::fill_n(counters, limit_, 0);
      for_each_present_slot([&](uint32_t index, auto...) { ++counters[index]; });
      for (uint32_t index = 0; index < limit_; ++index) add_list_if(keeps_empty_lists || counters[index] > 0, index);
    } else {
      for_each_present_slot([&](uint32_t index, auto...) { counters[index] = 0; });
      for_each_present_slot([&](uint32_t index, auto...) { add_list_if(counters[index]++ == 0, index); });
    }
    *lists.count = static_cast<int32_t>(list_count);

    // A prefix sum turns each counter from the length of its list into the place where that starts.
    int32_t end = 0;
    for (int64_t list = 0; list < list_count; ++list) {
      int32_t& counter = counters[lists.targets[list]];
      const int32_t length = counter;
      counter = end;
      end += length;
      lists.ends[list] = end;
    }

    // Fill the lists. Each keeps the order of the rows, so the sums are repeatable.
    for_each_present_slot([&](uint32_t index, int32_t row, int64_t slot) {
      const int32_t entry = counters[index]++;
      lists.sources[entry] = row;
      if (lists.weights != nullptr) lists.weights[entry] = values(row, slot);
    });
  }

  /// A table of one column is a weighted histogram, and needs no sort. The totals are doubles, which makes up for
  /// adding the terms one by one.
  void add_scalars(const Call& call) const {
    auto* const totals = reinterpret_cast<double*>(memory_per_index(call));
    const Slots<uint32_t> indices = indices_of(call);
    const Slots<float> terms = slots_of(call, 1);
    float* const table = call.cursors[output_].floats();
    const int64_t rows = call.extents[kRows];
    const uint32_t limit = limit_;

    if (call.cursors[output_].accumulate) {
      std::copy_n(table, limit, totals);
    } else {
      std::fill_n(totals, limit, 0);
    }

    // The terms of absent indices go to one more total, which is dropped.
    totals[limit] = 0;
    for (int64_t row = 0; row < rows; ++row) totals[std::min(indices(row, 0), limit)] += terms(row, 0);
    std::copy_n(totals, limit, table);
  }

  const Kernel& kernel_;
  int64_t chunk_rows_;
  RowSummer summer_;
};

}  // namespace

std::unique_ptr<Routine> make_spmm_transposed_routine(const Kernel& kernel, const Primitives& simd) {
  return std::make_unique<SpmmTransposedRoutine>(kernel, simd);
}

}  // namespace lazuli::cpu
