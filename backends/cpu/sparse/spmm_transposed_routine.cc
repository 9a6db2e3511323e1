// The transposed sparse product sorts a chunk of rows by index, so that each row of the table is summed in registers
// and written once. Workers that divide its columns share the sorting.
#include <bit>
#include <utility>

#include "lazuli/backends/cpu/sparse/row_summer.h"
#include "lazuli/backends/cpu/sparse/sparse_routine.h"
#include "lazuli/base/host_memory.h"

namespace lazuli::cpu {
namespace {

class TransposedRoutine final : public SparseRoutine {
 public:
  TransposedRoutine(const Kernel& kernel, const Primitives& simd)
      : SparseRoutine(kernel, simd),
        kernel_(kernel),
        // Each chunk reads and writes the table, so it has about as many rows.
        chunk_rows_(rows_within_reason(std::clamp<int64_t>(std::bit_ceil<uint64_t>(limit_), 128, 8192))),
        summer_(simd,
                {std::min<int64_t>(limit_, chunk_rows_ * slots_), chunk_rows_ * slots_, chunk_rows_, has_values()}) {}

  /// It holds lists, a panel, and a counter or total for each index.
  int64_t scratch_bytes() const override {
    return summer_.list_bytes() + summer_.panel_bytes() + (int64_t{limit_} + 1) * (is_scalar() ? 8 : 4);
  }

  std::optional<Grain> grain(int /*axis*/) const override { return Grain{.unit = kMaxLanes, .least = 2 * kMaxLanes}; }

  /// A part is the lists of a chunk.
  std::optional<Packing> packing(int64_t batch) const override {
    const int64_t chunks = divide_up(kernel_.extent(kRows, batch), chunk_rows_);
    return Packing{0, chunks * summer_.list_bytes(), chunks};
  }
  void pack(const Call& call, std::byte* copy, int64_t first, int64_t count) const override {
    for (int64_t chunk = first; chunk < first + count; ++chunk)
      sort_by_index(call, chunk, copy + chunk * summer_.list_bytes());
  }

  void run(const Call& call) const override {
    if (is_scalar() && limit_ <= call.extents[kRows]) return add_scalars(call);
    const Block out = {call.cursors[output_].floats(), step_, 1, limit_, call.extents[kWidth]};
    for (int64_t index = 0; !call.cursors[output_].accumulate && !overwrites(call, 0) && index < limit_; ++index) {
      std::fill_n(out.data + index * step_, out.columns, 0.0F);
    }
    for (int64_t chunk = 0; chunk * chunk_rows_ < call.extents[kRows]; ++chunk) {
      std::byte* const lists = call.packed == nullptr ? call.scratch : call.packed + chunk * summer_.list_bytes();
      if (call.packed == nullptr) sort_by_index(call, chunk, lists);
      const Slots<float> dense = slots_of(call, 1, chunk * chunk_rows_);
      summer_.sum(summer_.lists_in(lists), call.scratch + summer_.list_bytes(), {dense.data, dense.row_stride},
                  rows_of(call, chunk), out, !overwrites(call, chunk));
    }
  }

 private:
  int64_t rows_of(const Call& call, int64_t chunk) const {
    return std::min(chunk_rows_, call.extents[kRows] - chunk * chunk_rows_);
  }
  /// Otherwise only the indices that occur are touched, so that the size of the table costs no time.
  bool visits_every_index(int64_t rows) const { return limit_ <= rows * slots_; }
  /// Whether the chunk has a list for each index, empty or not, and is the first to write the table.
  bool overwrites(const Call& call, int64_t chunk) const {
    return chunk == 0 && !call.cursors[output_].accumulate && visits_every_index(rows_of(call, 0));
  }
  std::byte* counters_of(const Call& call) const { return call.scratch + summer_.list_bytes() + summer_.panel_bytes(); }

  /// Makes a list of rows for each index, in `memory`.
  void sort_by_index(const Call& call, int64_t chunk, std::byte* memory) const {
    const RowLists lists = summer_.lists_in(memory);
    auto* const counters = reinterpret_cast<int32_t*>(counters_of(call));
    const int64_t first = chunk * chunk_rows_;
    const int64_t rows = rows_of(call, chunk);
    const bool keeps_empty = overwrites(call, chunk);
    const Slots<uint32_t> indices = indices_of(call, first);
    const Slots<float> values = slots_of(call, has_values() ? 2 : 0, first);
    const auto for_each_slot = [&, slots = slots_, limit = limit_](auto visit) {
      for (int32_t row = 0; row < rows; ++row) {
        for (int64_t slot = 0; slot < slots; ++slot) {
          if (const uint32_t index = indices(row, slot); index < limit) visit(index, row, slot);
        }
      }
    };

    int64_t used = 0;
    const auto list_if = [&](bool is_wanted, uint32_t index) {
      lists.targets[used] = static_cast<int32_t>(index);
      used += is_wanted ? 1 : 0;
    };
    if (visits_every_index(rows)) {
      std::fill_n(counters, limit_, 0);
      for_each_slot([&](uint32_t index, auto...) { ++counters[index]; });
      for (uint32_t index = 0; index < limit_; ++index) list_if(keeps_empty || counters[index] > 0, index);
    } else {
      for_each_slot([&](uint32_t index, auto...) { counters[index] = 0; });
      for_each_slot([&](uint32_t index, auto...) { list_if(counters[index]++ == 0, index); });
    }
    int32_t end = 0;
    for (int64_t list = 0; list < used; ++list)
      lists.ends[list] = end += std::exchange(counters[lists.targets[list]], end);
    for_each_slot([&](uint32_t index, int32_t row, int64_t slot) {
      const int32_t place = counters[index]++;
      lists.sources[place] = row;
      if (lists.weights != nullptr) lists.weights[place] = values(row, slot);
    });
    *lists.count = static_cast<int32_t>(used);
  }

  /// In double, which makes up for adding the terms one by one. Absent ones go to an extra total.
  void add_scalars(const Call& call) const {
    auto* const totals = reinterpret_cast<double*>(counters_of(call));
    const Slots<uint32_t> indices = indices_of(call);
    const Slots<float> terms = slots_of(call, 1);
    const auto [rows, limit] = std::pair(call.extents[kRows], limit_);
    float* const table = call.cursors[output_].floats();
    call.cursors[output_].accumulate ? std::copy_n(table, limit, totals) : std::fill_n(totals, limit, 0);
    totals[limit] = 0;
    for (int64_t row = 0; row < rows; ++row) totals[std::min(indices(row, 0), limit)] += terms(row, 0);
    std::copy_n(totals, limit, table);
  }

  const Kernel& kernel_;
  int64_t chunk_rows_;
  RowSummer summer_;
};

}  // namespace

std::unique_ptr<Routine> make_transposed_routine(const Kernel& kernel, const Primitives& simd) {
  return std::make_unique<TransposedRoutine>(kernel, simd);
}

}  // namespace lazuli::cpu
