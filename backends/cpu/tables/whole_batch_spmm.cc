#include "lazuli/backends/cpu/tables/whole_batch_spmm.h"

#include <algorithm>
#include <numeric>

#include "lazuli/backends/cpu/sparse/panels.h"
#include "lazuli/backends/cpu/tables/gathered_map.h"
#include "lazuli/backends/cpu/tables/row_order.h"
#include "lazuli/base/status.h"

namespace lazuli::cpu {
namespace {

/// With more rows a panel is not even in the last-level cache, so copying it gains nothing.
constexpr int64_t kMaxPanelRows = 1 << 17;
/// Of a larger panel, too little stays in the second-level cache to do without prefetching.
constexpr int64_t kCachedPanelFloats = 1 << 19;
/// A larger result is evicted before anything reads it.
constexpr int64_t kCachedResultFloats = 4 << 20;
/// A panel is filled this many rows at a time.
constexpr int64_t kFetchedRows = 512;
/// Without panels, the rows of a table that is computed on demand are made for this many slots and columns at a time.
constexpr int64_t kComputedSlots = 256;
constexpr int64_t kComputedColumns = 256;

/// Of SpMMs that add up in one tensor, only the last has a bias.
const float* bias_from(const Launch& launch, const Kernel& spmm, int64_t column) {
  return spmm.has_bias ? data_of(spmm.inputs.back(), launch) + column : nullptr;
}

class WholeBatchSpmm final : public Stage {
 public:
  WholeBatchSpmm(const std::vector<SpmmTerm>& terms, const Primitives& simd)
      : simd_(simd), first_(*terms[0].spmm), width_(first_.extents[2]) {
    for (const auto& [spmm, map] : terms) {
      Table& table = tables_.emplace_back(Table{spmm, table_rows_});
      if (map != nullptr) {
        table.map = std::make_unique<GatheredMap>(*map, map->outputs[0].tensor, simd);
        map_bytes_ = std::max(map_bytes_, table.map->scratch_bytes());
      }
      joined_.push_back({spmm, table_rows_});
      table_rows_ += spmm->index_limit;
      slots_ += spmm->extents[1];
      has_weights_ |= has_values(*spmm);
    }
    chunk_rows_ = limit_chunk_rows(512, slots_);
  }

  absl::Status run(const Launch& launch, Workers& workers) override {
    const Stopwatch stopwatch(launch.seconds, 0);
    const int64_t rows = first_.extent(0, launch.batch);
    const BatchSizes sizes = sizes_for(rows, workers);
    LZ_RETURN_IF_ERROR(workers.reserve(sizes.workers, bytes_of<Scratch>(*this)));
    LZ_RETURN_IF_ERROR(workers.reserve_shared(bytes_of<Shared>(*this, sizes)));

    if (sizes.panel_rows > 0) {
      ScratchLayout layout(workers.shared());
      Shared shared(layout, *this, sizes);
      if (list_all_chunks(launch, workers, sizes, shared)) {
        sum_by_panels(launch, workers, sizes, shared);
        return absl::OkStatus();
      }
    }

    workers.run(sizes.workers, [&](int index) {
      sum_directly(launch, Share(rows, index, sizes.workers), scratch_of(workers[index]));
    });
    return absl::OkStatus();
  }

  void count_memory(int64_t batch, const Workers& workers, StageMemory& memory) const override {
    const BatchSizes sizes = sizes_for(first_.extent(0, batch), workers);
    memory.reserve(sizes.workers, bytes_of<Scratch>(*this));
    memory.shared_bytes = std::max(memory.shared_bytes, bytes_of<Shared>(*this, sizes));
  }

 private:
  struct Table {
    const Kernel* spmm;
    /// The rows of all tables are counted through, and this is where its own start.
    int64_t first_row;
    std::unique_ptr<GatheredMap> map;
  };

  /// What depends on the batch size.
  struct BatchSizes {
    int workers;
    int64_t chunks = 0;
    /// The most rows of a panel, and how many panels are worked on at a time. Both are 0 if there can be none.
    int64_t panel_rows = 0;
    int64_t panels_at_once = 0;
  };

  /// Some columns of the numbered rows, in compact memory.
  struct Panel {
    float* data;
    int64_t column;
    int64_t columns;
  };

  /// A worker's own memory.
  struct Scratch {
    Scratch(ScratchLayout& layout, const WholeBatchSpmm& stage) {
      const int64_t computed_rows = stage.map_bytes_ > 0 ? std::max(kComputedSlots, stage.slots_) : 0;
      by_row = take_lists(layout, stage.chunk_rows_, stage.chunk_rows_ * stage.slots_, stage.has_weights_);
      of_map = layout.take<std::byte>(stage.map_bytes_);
      table_rows = layout.take<int32_t>(std::max(kFetchedRows, computed_rows));
      computed = layout.take<float>(computed_rows * std::min(stage.width_, kComputedColumns));
    }

    RowLists by_row;
    std::byte* of_map;
    int32_t* table_rows;
    float* computed;
  };

  /// The memory that all workers read.
  struct Shared {
    Shared(ScratchLayout& layout, const WholeBatchSpmm& stage, const BatchSizes& sizes)
        : numbers(layout, sizes.panel_rows > 0 ? stage.table_rows_ : 0, sizes.panel_rows),
          row_order(layout, sizes.chunks * stage.chunk_rows_, sizes.workers),
          order(layout.take<int32_t>(sizes.chunks * stage.chunk_rows_)),
          chunks(layout.take<RowLists>(sizes.chunks), sizes.chunks) {
      for (int64_t chunk = 0; chunk < sizes.chunks; ++chunk) {
        const RowLists lists =
            take_lists(layout, stage.chunk_rows_, stage.chunk_rows_ * stage.slots_, stage.has_weights_);
        if (chunks.data() != nullptr) chunks[chunk] = lists;
      }
      panels = layout.take<float>(sizes.panels_at_once * sizes.panel_rows * std::min(stage.width_, kPanelColumns));
    }

    RowNumbers numbers;
    RowOrder row_order;
    /// The batch's rows, as the chunks take them.
    int32_t* order;
    std::span<RowLists> chunks;
    float* panels;
  };

  BatchSizes sizes_for(int64_t rows, const Workers& workers) const {
    const int64_t slots = rows * slots_;
    BatchSizes sizes = {workers.count_for(static_cast<double>(slots * std::max<int64_t>(width_ / 8, 4)), rows)};
    const bool may_gain = width_ > kPanelColumns || map_bytes_ > 0;
    if (!may_gain || !repays_numbering(table_rows_, slots) || std::max(table_rows_, rows) > INT32_MAX) return sizes;

    sizes.chunks = divide_up(rows, chunk_rows_);
    sizes.panel_rows = std::min({table_rows_, slots, kMaxPanelRows});
    sizes.panels_at_once = std::min<int64_t>(sizes.workers, divide_up(width_, kPanelColumns));
    return sizes;
  }

  Scratch scratch_of(const Worker& worker) const {
    ScratchLayout layout(worker.memory.get());
    return {layout, *this};
  }

  /// Where the sums of the batch's rows from `first_row` on go.
  RowSums sums_into_output(const Launch& launch, int64_t first_row, int64_t column, int64_t columns) const {
    const View& output = first_.outputs[0];
    return {.out = data_of(output, launch) + first_row * width_ + column,
            .out_row_stride = width_,
            .width = columns,
            .store = output.accumulate ? RowSums::Store::kAdd : RowSums::Store::kOverwrite};
  }

  // ---- By panels ----

  /// Makes the lists of all chunks, with the numbers of the rows in a panel. Returns whether panels are worth making.
  bool list_all_chunks(const Launch& launch, Workers& workers, const BatchSizes& sizes, Shared& shared) const {
    int32_t* const numbers = shared.numbers.by_row();
    const int64_t rows = first_.extent(0, launch.batch);
    shared.numbers.clear(workers);
    shared.row_order.find(workers, matrix_of(first_, launch), shared.order);
    workers.run_items(sizes.workers, sizes.chunks, [&](const Worker& worker, int64_t chunk) {
      RowLists by_row = scratch_of(worker).by_row;
      const int64_t first = chunk * chunk_rows_;
      const std::span<const int32_t> own_rows(shared.order + first, std::min(chunk_rows_, rows - first));
      list_joined_rows(simd_, joined_, launch, own_rows, by_row);
      std::ranges::copy(own_rows, by_row.targets);
      sort_by_length(by_row, shared.chunks[chunk]);
      shared.numbers.mark_seen(by_row);
    });
    if (!shared.numbers.assign(workers, /*min_count=*/1)) return false;

    // A row that has to be computed is worth keeping as soon as it is read twice.
    int64_t entries = 0;
    for (const RowLists& lists : shared.chunks) entries += lists.entries();
    if (map_bytes_ == 0 && std::ssize(shared.numbers.rows()) * kMinRowReuse > entries) return false;

    workers.run_items(sizes.workers, sizes.chunks, [&](const Worker& /*worker*/, int64_t chunk) {
      const RowLists& lists = shared.chunks[chunk];
      for (int32_t& row : std::span(lists.sources, lists.entries())) row = numbers[row];
      std::fill_n(lists.sources + lists.entries(), kSpareEntries, 0);  // These are prefetched.
    });
    return true;
  }

  void sum_by_panels(const Launch& launch, Workers& workers, const BatchSizes& sizes, const Shared& shared) const {
    const std::span<const int32_t> rows = shared.numbers.rows();
    const auto first_line = reinterpret_cast<uintptr_t>(data_of(first_.outputs[0], launch));
    const bool has_whole_lines = width_ % kMaxLanes == 0 && first_line % kAlignment == 0;
    const bool streams = has_whole_lines && !first_.outputs[0].accumulate &&
                         first_.extent(0, launch.batch) * width_ > kCachedResultFloats;

    for (int64_t first = 0; first < width_; first += sizes.panels_at_once * kPanelColumns) {
      const int64_t panels = std::min(sizes.panels_at_once, divide_up(width_ - first, kPanelColumns));

      const auto panel_at = [&](int64_t number) {
        const int64_t column = first + number * kPanelColumns;
        return Panel{shared.panels + number * std::ssize(rows) * kPanelColumns, column,
                     std::min(kPanelColumns, width_ - column)};
      };

      // The items are counted panel by panel. So with a worker for each panel, each fills one and then sums it.
      const int64_t pieces = divide_up(std::ssize(rows), kFetchedRows);
      workers.run_items(sizes.workers, panels * pieces, [&](const Worker& worker, int64_t item) {
        const Panel panel = panel_at(item / pieces);
        const int64_t row = item % pieces * kFetchedRows;
        const auto piece = rows.subspan(row, std::min(kFetchedRows, std::ssize(rows) - row));
        fill_panel(launch, {piece, panel.column, panel.columns}, panel.data + row * panel.columns, scratch_of(worker));
      });
      workers.run_items(sizes.workers, panels * sizes.chunks, [&](const Worker& /*worker*/, int64_t item) {
        const Panel panel = panel_at(item / sizes.chunks);
        RowSums sums = sums_into_output(launch, /*first_row=*/0, panel.column, panel.columns);
        sums.lists = shared.chunks[item % sizes.chunks];
        sums.in = {panel.data, panel.columns};
        sums.bias = bias_from(launch, *tables_.back().spmm, panel.column);
        sums.prefetches_sources = std::ssize(rows) * panel.columns > kCachedPanelFloats;
        if (streams) sums.store = RowSums::Store::kStream;
        simd_.sum_rows(sums);
        if (streams) simd_.finish_streams();
      });
    }
  }

  /// `selection` has up to kFetchedRows, which are counted through all tables, and ascend.
  void fill_panel(const Launch& launch, RowSelection selection, float* to, const Scratch& scratch) const {
    std::span<const int32_t> rest = selection.rows;
    for (const Table& table : tables_) {
      const int64_t count = std::ranges::lower_bound(rest, table.first_row + table.spmm->index_limit) - rest.begin();
      std::ranges::transform(rest.first(count), scratch.table_rows,
                             [&](int32_t row) { return static_cast<int32_t>(row - table.first_row); });
      selection.rows = std::span(scratch.table_rows, count);
      fetch_rows(launch, table, selection, to, scratch);
      to += count * selection.columns;
      rest = rest.subspan(count);
    }
  }

  void fetch_rows(const Launch& launch, const Table& table, const RowSelection& selection, float* to,
                  const Scratch& scratch) const {
    if (table.map != nullptr) return table.map->run(launch, selection, to, scratch.of_map);
    gather_rows(simd_, {data_of(table.spmm->inputs[1], launch), width_}, selection, to);
  }

  // ---- Without panels ----

  void sum_directly(const Launch& launch, const Share& share, const Scratch& scratch) const {
    const int64_t step = map_bytes_ > 0 ? std::max<int64_t>(1, kComputedSlots / slots_) : chunk_rows_;
    const int64_t end = share.begin + share.size;
    for (int64_t first = share.begin; first < end; first += step) {
      RowSums sums = sums_into_output(launch, first, 0, width_);
      for (const Table& table : tables_) {
        sums.lists = scratch.by_row;
        sums.bias = bias_from(launch, *table.spmm, 0);
        if (!has_values(*table.spmm)) sums.lists.weights = nullptr;
        list_by_row(simd_, matrix_of(*table.spmm, launch).chunk(first, std::min(step, end - first)), sums.lists);
        if (table.map != nullptr) {
          sum_computed_rows(launch, table, sums, scratch);
        } else {
          sums.in = {data_of(table.spmm->inputs[1], launch), width_};
          simd_.sum_rows(sums);
        }
        sums.store = RowSums::Store::kAdd;
      }
    }
  }

  /// Computes a row of the table for each entry.
  void sum_computed_rows(const Launch& launch, const Table& table, RowSums sums, const Scratch& scratch) const {
    const std::span<const int32_t> rows(sums.lists.sources, sums.lists.entries());
    sums.lists.sources = scratch.table_rows;
    std::iota(sums.lists.sources, sums.lists.sources + rows.size(), 0);
    for (int64_t column = 0; column < width_; column += kComputedColumns, sums.out += sums.width) {
      sums.width = std::min(kComputedColumns, width_ - column);
      sums.in = {scratch.computed, sums.width};
      fetch_rows(launch, table, {rows, column, sums.width}, scratch.computed, scratch);
      sums.bias = bias_from(launch, *table.spmm, column);
      simd_.sum_rows(sums);
    }
  }

  const Primitives& simd_;
  /// The first SpMM, which says whether the output is overwritten.
  const Kernel& first_;
  int64_t width_;
  std::vector<Table> tables_;
  std::vector<JoinedKernel> joined_;
  /// These are of all tables together.
  int64_t table_rows_ = 0;
  int64_t slots_ = 0;
  bool has_weights_ = false;
  /// The scratch memory of the tables' maps, which is 0 if there are none.
  int64_t map_bytes_ = 0;
  int64_t chunk_rows_;
};

}  // namespace

std::unique_ptr<Stage> make_whole_batch_spmm(const std::vector<SpmmTerm>& terms, const Primitives& simd) {
  return std::make_unique<WholeBatchSpmm>(terms, simd);
}

}  // namespace lazuli::cpu
