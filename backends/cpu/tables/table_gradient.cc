// Preparing a TableGradient. All workers share each of these steps, except the sample, whose size is fixed:
//
//     list each chunk's entries
//     count a sample of them, and number the hot rows
//     split each chunk into cold entries, and lists of dense rows for each hot row
//     sum the hot rows, panel by panel
//     sort the cold entries, with one more for each hot row
#include "lazuli/backends/cpu/tables/table_gradient.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <utility>

#include "lazuli/backends/cpu/sparse/panels.h"
#include "lazuli/backends/cpu/tables/gathered_map.h"
#include "lazuli/backends/cpu/tables/row_order.h"
#include "lazuli/base/status.h"

namespace lazuli::cpu {
namespace {

/// From about this many entries on, a row is summed faster by panels.
constexpr int64_t kHotEntries = 4;
constexpr int64_t kSampledEntries = 1 << 17;
constexpr int64_t kMinHotFloats = 5 << 20;

/// The larger of two magnitudes, where NaN counts as the largest.
float larger_magnitude(float a, float b) { return a < b || std::isnan(b) ? b : a; }

}  // namespace

struct TableGradient::Chunk {
  const Term* term;
  /// Among those of its term.
  std::span<const int32_t> rows;
  /// At first by row, and in the end those of the hot rows, by number.
  RowLists lists;
  /// How many of its entries are cold, and then the place of the first among those of all chunks.
  int64_t cold = 0;
  float largest_value = 1;
};

struct TableGradient::BatchSizes {
  int64_t batch;
  int workers = 1;
  int64_t chunks = 0;
  int64_t sources = 0;
  int64_t slots = 0;
  /// The most rows and slots of one chunk.
  int64_t chunk_rows = 0;
  int64_t chunk_slots = 0;
  /// It is 0 if the batch is too small for there to be hot rows.
  int64_t max_hot_rows = 0;
  /// These divide the columns of the hot rows, so none repeats another's work or needs a copy of its sums.
  int column_workers = 0;
};

/// A worker's own memory.
struct TableGradient::Scratch {
  Scratch(ScratchLayout& layout, const TableGradient& gradient, const BatchSizes& sizes)
      : hot_by_row(take_lists(layout, sizes.chunk_rows, sizes.chunk_slots, gradient.has_weights_)),
        for_sorting(layout.take<int32_t>(index_scratch_elements(sizes.max_hot_rows))),
        panel(layout.take<float>(sizes.chunk_rows * kPanelColumns)) {}

  RowLists hot_by_row;
  int32_t* for_sorting;
  float* panel;
};

/// What all workers use while the stage runs.
struct TableGradient::Shared {
  Shared(ScratchLayout& layout, const TableGradient& gradient, const BatchSizes& sizes)
      : hot(layout, sizes.max_hot_rows > 0 ? gradient.rows_ : 0, sizes.max_hot_rows),
        sort_counters(layout.take<int64_t>(sizes.workers * kSortCounters)),
        column_cuts(layout.take<int64_t>(divide_up(gradient.width_, kPanelColumns) + sizes.workers + 1)),
        largest_of_parts(layout.take<float>(divide_up(gradient.width_, kPanelColumns) + sizes.workers)),
        row_order(layout, sizes.max_hot_rows > 0 ? sizes.sources : 0, sizes.workers),
        order(layout.take<int32_t>(sizes.sources)),
        chunks(layout.take<Chunk>(sizes.chunks), sizes.chunks) {
    Chunk* next = chunks.data();
    const int32_t* next_rows = order;
    for (const Term& term : gradient.terms_) {
      const int64_t rows = term.first().extent(0, sizes.batch);
      const int64_t slots = std::min(rows, term.chunk_rows()) * term.slots;
      const int64_t max_lists = std::max(std::min(rows, term.chunk_rows()), std::min(slots, sizes.max_hot_rows));
      for (int64_t first = 0; first < rows; first += term.chunk_rows()) {
        const RowLists lists = take_lists(layout, max_lists, slots, term.has_weights);
        if (next == nullptr) continue;
        *next = {&term, std::span(next_rows, std::min(term.chunk_rows(), rows - first)), lists};
        next_rows += next++->rows.size();
      }
    }
  }

  RowNumbers hot;
  int64_t* sort_counters;
  /// Where the pieces of the hot rows start, and for each piece or worker the largest magnitude that it has read.
  int64_t* column_cuts;
  float* largest_of_parts;
  RowOrder row_order;
  /// The rows of each term, as its chunks take them.
  int32_t* order;
  std::span<Chunk> chunks;
};

/// What the readers need. Only as much of it is touched as there are cold entries and hot rows.
struct TableGradient::Kept {
  Kept(ScratchLayout& layout, const TableGradient& gradient, const BatchSizes& sizes)
      : hot_sums(layout.take<float>(sizes.max_hot_rows * gradient.width_)),
        entries(layout.take<Entry>(2 * sizes.slots)) {}

  float* hot_sums;
  /// With as many again to sort them into.
  Entry* entries;
};

bool share_dense_rows(const Kernel& a, const Kernel& b) {
  return a.inputs[1].tensor == b.inputs[1].tensor && a.inputs[1].offset == b.inputs[1].offset &&
         a.batched == b.batched && a.extents[0] == b.extents[0] && a.extents[2] == b.extents[2];
}

TableGradient::TableGradient(const std::vector<const Kernel*>& kernels, const Primitives& simd)
    : simd_(simd), width_(kernels[0]->extents[2]) {
  for (const Kernel* kernel : kernels) {
    const auto [table, is_new] = tables_.try_emplace(kernel->outputs[0].tensor, RowRange{rows_, kernel->index_limit});
    if (is_new) rows_ += kernel->index_limit;

    if (terms_.empty() || !share_dense_rows(terms_.back().first(), *kernel)) terms_.emplace_back();
    Term& term = terms_.back();
    term.kernels.push_back({kernel, table->second.first});
    term.slots += kernel->extents[1];
    term.has_weights |= has_values(*kernel);
    has_weights_ |= term.has_weights;
  }
}

int64_t TableGradient::max_entries(int64_t batch) const {
  int64_t slots = 0;
  for (const Term& term : terms_) slots += term.first().extent(0, batch) * term.slots;
  return slots;
}

TableGradient::BatchSizes TableGradient::sizes_for(int64_t batch, const Workers& workers) const {
  BatchSizes sizes = {.batch = batch, .slots = max_entries(batch)};
  for (const Term& term : terms_) {
    const int64_t rows = term.first().extent(0, batch);
    sizes.sources += rows;
    sizes.chunks += divide_up(rows, term.chunk_rows());
    sizes.chunk_rows = std::max(sizes.chunk_rows, std::min(rows, term.chunk_rows()));
    sizes.chunk_slots = std::max(sizes.chunk_slots, std::min(rows, term.chunk_rows()) * term.slots);
  }
  const int64_t cycles = 8 * sizes.slots + sizes.sources * width_ / 4;
  sizes.workers = workers.count_for(static_cast<double>(cycles), INT64_MAX);

  // Panels are worth copying only if each dense row is read several times.
  const auto rereads_rows = [](const Term& term) { return term.slots >= kMinRowReuse; };
  if (width_ >= kMaxLanes && std::ranges::any_of(terms_, rereads_rows) && repays_numbering(rows_, sizes.slots)) {
    sizes.max_hot_rows = std::min({rows_, sizes.slots / kHotEntries, std::max(kMinHotFloats / width_, rows_ / 4)});
    sizes.column_workers =
        workers.count_for(static_cast<double>(sizes.slots * width_) / kMaxLanes, divide_up(width_, kMaxLanes));
    sizes.workers = std::max(sizes.workers, sizes.column_workers);
  }
  return sizes;
}

void TableGradient::count_memory(int64_t batch, const Workers& workers, StageMemory& memory) const {
  const BatchSizes sizes = sizes_for(batch, workers);
  memory.reserve(sizes.workers, bytes_of<Scratch>(*this, sizes));
  memory.shared_bytes = std::max(memory.shared_bytes, bytes_of<Shared>(*this, sizes));
  memory.own_bytes += host_allocation_bytes(static_cast<double>(bytes_of<Kept>(*this, sizes)));
}

absl::Status TableGradient::run(const Launch& launch, Workers& workers) {
  const Stopwatch stopwatch(launch.seconds, 0);
  const BatchSizes sizes = sizes_for(launch.batch, workers);
  if (sizes.sources > INT32_MAX) {
    return error(absl::StatusCode::kResourceExhausted, "a table's gradient can sum 2^31 - 1 rows, not %d",
                 sizes.sources);
  }
  LZ_RETURN_IF_ERROR(workers.reserve(sizes.workers, bytes_of<Scratch>(*this, sizes)));
  LZ_RETURN_IF_ERROR(workers.reserve_shared(bytes_of<Shared>(*this, sizes)));
  GrowingMemory& kept_memory = workers.keep_memory();
  LZ_RETURN_IF_ERROR(kept_memory.reserve(bytes_of<Kept>(*this, sizes), "the entries of a table's gradient"));

  ScratchLayout shared_layout(workers.shared());
  ScratchLayout kept_layout(kept_memory.memory.get());
  Shared shared(shared_layout, *this, sizes);
  const Kept kept(kept_layout, *this, sizes);
  hot_sums_ = kept.hot_sums;

  list_chunks(launch, workers, sizes, shared);
  if (sizes.max_hot_rows > 0) choose_hot_rows(workers, sizes, shared);
  hot_rows_ = std::ssize(shared.hot.rows());

  const int64_t cold_entries = count_cold_entries(workers, sizes, shared);
  workers.run_items(sizes.workers, sizes.chunks, [&](const Worker& worker, int64_t chunk) {
    ScratchLayout layout(worker.memory.get());
    split_chunk(shared.chunks[chunk], shared.hot, Scratch(layout, *this, sizes), kept.entries);
  });
  for (int32_t number = 0; number < hot_rows_; ++number) {
    kept.entries[cold_entries + number] = {shared.hot.rows()[number], ~number};
  }

  const float largest_dense =
      hot_rows_ > 0 ? sum_hot_rows(workers, sizes, shared) : find_largest_dense(workers, sizes, shared);
  float largest_value = 1;
  for (const Chunk& chunk : shared.chunks) largest_value = larger_magnitude(largest_value, chunk.largest_value);
  // The factor of 2 covers the rounding of the sums.
  bound_ = 2 * static_cast<double>(sizes.slots) * largest_dense * largest_value;

  const std::span<Entry> entries(kept.entries, cold_entries + hot_rows_);
  entries_ = sort_by_row(workers, sizes.workers, entries, kept.entries + entries.size(), rows_, shared.sort_counters);
  return absl::OkStatus();
}

void TableGradient::list_chunks(const Launch& launch, Workers& workers, const BatchSizes& sizes, Shared& shared) {
  int64_t sources = 0;
  for (Term& term : terms_) {
    term.dense = data_of(term.first().inputs[1], launch);
    term.first_source = sources;
    term.end_source = sources += term.first().extent(0, launch.batch);
    if (sizes.max_hot_rows > 0) {
      shared.row_order.find(workers, matrix_of(term.first(), launch), shared.order + term.first_source);
    } else {
      std::iota(shared.order + term.first_source, shared.order + term.end_source, 0);
    }
  }

  workers.run_items(sizes.workers, sizes.chunks, [&](const Worker& /*worker*/, int64_t number) {
    Chunk& chunk = shared.chunks[number];
    RowLists& lists = chunk.lists;
    list_joined_rows(simd_, chunk.term->kernels, launch, chunk.rows, lists);
    if (lists.weights != nullptr) chunk.largest_value = simd_.largest_magnitude(lists.weights, lists.entries());
  });
}

void TableGradient::choose_hot_rows(Workers& workers, const BatchSizes& sizes, Shared& shared) const {
  int64_t entries = 0;
  for (const Chunk& chunk : shared.chunks) entries += chunk.lists.entries();
  shared.hot.clear(workers);

  // In a table that is small beside the batch, every row that is named is hot.
  if (rows_ <= sizes.max_hot_rows && rows_ * 4 * kHotEntries <= entries) {
    workers.run_items(sizes.workers, sizes.chunks,
                      [&](const Worker&, int64_t number) { shared.hot.mark_seen(shared.chunks[number].lists); });
    shared.hot.assign(workers, /*min_count=*/1);
    return;
  }

  const int64_t thinning = std::max<int64_t>(1, divide_up(entries, kSampledEntries));

  // The sample is the start of each chunk. rows_seen[n] is the number of rows that it has at least n times.
  constexpr int32_t kMaxCount = 255;
  std::array<int64_t, kMaxCount + 1> rows_seen{};
  int32_t* const counts = shared.hot.by_row();
  int64_t sampled = 0;
  for (const Chunk& chunk : shared.chunks) {
    const std::span<const int32_t> sample(chunk.lists.sources, chunk.lists.entries() / thinning);
    for (const int32_t row : sample) ++rows_seen[std::min(++counts[row], kMaxCount)];
    sampled += std::ssize(sample);
  }

  // Raise the threshold until the rows fit, and count the entries that are then left to the others.
  int32_t min_count = 1;
  int64_t cold = 0;
  for (; min_count * thinning < kHotEntries || rows_seen[min_count] > sizes.max_hot_rows; ++min_count) {
    if (min_count + 1 == kMaxCount) break;
    cold += min_count * (rows_seen[min_count] - rows_seen[min_count + 1]);
  }

  // A row that is in the sample once says little about the other entries, so the first sighting of each is not counted.
  const int64_t hot_entries = (sampled - cold - rows_seen[min_count]) * thinning;
  if (hot_entries >= kMinRowReuse / 2 * sizes.sources) shared.hot.assign(workers, min_count);
}

/// Returns the number of cold entries, and gives each chunk the place of its own among them.
int64_t TableGradient::count_cold_entries(Workers& workers, const BatchSizes& sizes, const Shared& shared) const {
  const int32_t* const numbers = shared.hot.by_row();
  const auto is_cold = [numbers](int32_t row) { return numbers[row] == RowNumbers::kUnnumbered; };
  workers.run_items(hot_rows_ > 0 ? sizes.workers : 1, sizes.chunks, [&](const Worker&, int64_t number) {
    Chunk& chunk = shared.chunks[number];
    const std::span<const int32_t> rows(chunk.lists.sources, chunk.lists.entries());
    chunk.cold = hot_rows_ > 0 ? std::ranges::count_if(rows, is_cold) : std::ssize(rows);
  });

  int64_t total = 0;
  for (Chunk& chunk : shared.chunks) total += std::exchange(chunk.cold, total);
  return total;
}

/// Writes the chunk's cold entries to their place in `cold`, and leaves it the lists of the hot rows.
void TableGradient::split_chunk(Chunk& chunk, const RowNumbers& hot, const Scratch& scratch, Entry* cold) const {
  const RowLists all = chunk.lists;
  const int32_t* const numbers = hot_rows_ > 0 ? hot.by_row() : nullptr;
  RowLists hot_by_row = scratch.hot_by_row;
  if (all.weights == nullptr) hot_by_row.weights = nullptr;

  cold += chunk.cold;
  int32_t hot_entries = 0;
  int32_t entry = 0;
  for (int64_t list = 0; list < all.count; ++list) {
    const auto source = static_cast<int32_t>(chunk.term->first_source + chunk.rows[list]);
    for (const int32_t end = all.ends[list]; entry < end; ++entry) {
      const int32_t row = all.sources[entry];
      const int32_t number = numbers != nullptr ? numbers[row] : RowNumbers::kUnnumbered;
      if (number == RowNumbers::kUnnumbered) {
        *cold++ = {row, source, all.weights != nullptr ? all.weights[entry] : 1};
      } else {
        if (all.weights != nullptr) hot_by_row.weights[hot_entries] = all.weights[entry];
        hot_by_row.sources[hot_entries++] = number;
      }
    }
    hot_by_row.ends[list] = hot_entries;
  }

  hot_by_row.count = all.count;
  if (hot_rows_ > 0) list_by_index(hot_by_row, hot_rows_, scratch.for_sorting, chunk.lists);
}

/// Sums the hot rows, and returns the largest magnitude in the dense rows, all of which it reads on the way.
float TableGradient::sum_hot_rows(Workers& workers, const BatchSizes& sizes, const Shared& shared) const {
  // The columns are cut where a panel or a worker's share ends.
  int64_t pieces = 0;
  for (int index = 0; index < sizes.column_workers; ++index) {
    const Share share(width_, index, sizes.column_workers, kMaxLanes);
    for (int64_t column = share.begin; column < share.begin + share.size; column += hot_sums_from(column).columns) {
      shared.column_cuts[pieces++] = column;
    }
  }
  shared.column_cuts[pieces] = width_;

  workers.run_items(sizes.column_workers, pieces, [&](const Worker& worker, int64_t piece) {
    ScratchLayout layout(worker.memory.get());
    const int64_t column = shared.column_cuts[piece];
    shared.largest_of_parts[piece] = sum_hot_columns(shared.chunks, column, shared.column_cuts[piece + 1] - column,
                                                     Scratch(layout, *this, sizes).panel);
  });
  return std::accumulate(shared.largest_of_parts, shared.largest_of_parts + pieces, 0.0F, larger_magnitude);
}

/// Sums some columns of one panel of the hot rows, and returns the largest magnitude in those of the dense rows.
float TableGradient::sum_hot_columns(std::span<const Chunk> chunks, int64_t column, int64_t columns,
                                     float* copy) const {
  const Block out = hot_sums_from(column);
  for (int64_t row = 0; row < hot_rows_; ++row) std::fill_n(out.data + row * out.row_stride, columns, 0.0F);

  float largest = 0;
  for (const Chunk& chunk : chunks) {
    gather_rows(simd_, {chunk.term->dense, width_}, {chunk.rows, column, columns}, copy);
    largest = larger_magnitude(largest, simd_.largest_magnitude(copy, std::ssize(chunk.rows) * columns));

    // The next chunk's rows come from memory while this one's are summed.
    const Chunk& next = &chunk == &chunks.back() ? chunk : *std::next(&chunk);
    simd_.sum_rows({.lists = chunk.lists,
                    .in = {copy, columns},
                    .out = out.data,
                    .out_row_stride = out.row_stride,
                    .width = columns,
                    .store = RowSums::Store::kAdd,
                    .upcoming = {{next.term->dense + column, width_}, std::ssize(next.rows), next.rows.data()}});
  }
  return largest;
}

float TableGradient::find_largest_dense(Workers& workers, const BatchSizes& sizes, const Shared& shared) const {
  const std::span<float> found(shared.largest_of_parts, sizes.workers);
  workers.run(sizes.workers, [&](int index) {
    found[index] = 0;
    for (const Term& term : terms_) {
      const Share share((term.end_source - term.first_source) * width_, index, sizes.workers, kMaxLanes);
      found[index] = larger_magnitude(found[index], simd_.largest_magnitude(term.dense + share.begin, share.size));
    }
  });
  return std::accumulate(found.begin(), found.end(), 0.0F, larger_magnitude);
}

}  // namespace lazuli::cpu
