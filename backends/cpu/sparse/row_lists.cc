#include "lazuli/backends/cpu/sparse/row_lists.h"

#include <array>
#include <cstring>
#include <numeric>
#include <utility>

namespace lazuli::cpu {
namespace {

/// Writes item(0) to item(count - 1) to `sorted`, in the order of length(item), with a stable counting sort. Long lists
/// count as equal, since one mispredicted branch is nothing beside their sums.
void order_by_length(int64_t count, const auto& item, const auto& length, int32_t* sorted) {
  constexpr int32_t kLong = 127;
  std::array<int32_t, kLong + 1> places{};
  for (int64_t i = 0; i < count; ++i) ++places[std::min(length(item(i)), kLong)];
  std::exclusive_scan(places.begin(), places.end(), places.begin(), 0);
  for (int64_t i = 0; i < count; ++i) sorted[places[std::min(length(item(i)), kLong)]++] = item(i);
}

/// Counts how often each index occurs. Lists those that do in `distinct`, and returns their number.
int64_t count_indices(std::span<const int32_t> indices, int64_t limit, int32_t* counts, int32_t* distinct) {
  // Without a branch: an index is always written, and the next overwrites one that is not wanted.
  int64_t found = 0;
  if (limit <= std::ssize(indices)) {
    std::fill_n(counts, limit, 0);
    for (const int32_t index : indices) ++counts[index];
    for (int32_t index = 0; index < limit; ++index) {
      distinct[found] = index;
      found += counts[index] > 0 ? 1 : 0;
    }
  } else {
    // Only the indices that occur are visited, so that the size of the table costs no time.
    for (const int32_t index : indices) counts[index] = 0;
    for (const int32_t index : indices) {
      distinct[found] = index;
      found += counts[index]++ == 0 ? 1 : 0;
    }
  }
  return found;
}

}  // namespace

SparseMatrix SparseMatrix::of(const Kernel& kernel, const Call& call) {
  return {.indices = call.cursors[0].as<uint32_t>(),
          .values = has_values(kernel) ? call.cursors[2].floats() : nullptr,
          .rows = call.extents[0],
          .slots = kernel.extents[1],
          .limit = unsigned_index_limit(kernel)};
}

RowLists take_lists(ScratchLayout& layout, int64_t lists, int64_t entries, bool has_weights) {
  return {.targets = layout.take<int32_t>(lists),
          .ends = layout.take<int32_t>(lists),
          .sources = layout.take<int32_t>(entries + kSpareEntries),
          .weights = has_weights ? layout.take<float>(entries + kSpareEntries) : nullptr};
}

void list_by_row(const Primitives& simd, const SparseMatrix& matrix, RowLists& lists) {
  lists.count = matrix.rows;
  int64_t end = 0;
  for (int64_t row = 0; row < matrix.rows; ++row) {
    end += simd.keep_present(matrix.row(row), lists.sources + end, matrix.values ? lists.weights + end : nullptr);
    lists.targets[row] = static_cast<int32_t>(row);
    lists.ends[row] = static_cast<int32_t>(end);
  }
}

void sort_by_length(const RowLists& from, RowLists& to) {
  // For the moment, the targets are the numbers of the lists in `from`.
  const auto length_of = [from](int32_t list) { return from.ends[list] - from.start_of(list); };
  order_by_length(from.count, [](int64_t list) { return static_cast<int32_t>(list); }, length_of, to.targets);

  // Copying whole cache lines, which may run into the spare entries, is quicker than copying exact lengths.
  const auto copy = []<typename T>(const T* in, int32_t length, T* out) {
    for (int32_t i = 0; i < length; i += kMaxLanes) std::memcpy(out + i, in + i, kMaxLanes * sizeof(T));
  };

  to.count = from.count;
  int32_t end = 0;
  for (int64_t i = 0; i < from.count; ++i) {
    const int32_t list = to.targets[i];
    const int32_t length = length_of(list);
    copy(from.sources + from.start_of(list), length, to.sources + end);
    if (from.weights != nullptr) copy(from.weights + from.start_of(list), length, to.weights + end);
    end += length;
    to.targets[i] = from.targets[list];
    to.ends[i] = end;
  }
}

void list_by_index(const RowLists& by_row, int64_t limit, int32_t* scratch, RowLists& by_index) {
  int32_t* const counters = scratch;
  int32_t* const distinct = scratch + limit;
  const RowLists from = by_row;  // Unlike the originals, copies cannot be changed by the stores below.
  by_index.count = count_indices(std::span(from.sources, from.entries()), limit, counters, distinct);
  const RowLists to = by_index;
  order_by_length(
      to.count, [=](int64_t i) { return distinct[i]; }, [=](int32_t index) { return counters[index]; }, to.targets);

  // A prefix sum turns each counter from the length of its list into the place where that starts.
  int32_t end = 0;
  for (int64_t list = 0; list < to.count; ++list) {
    end += std::exchange(counters[to.targets[list]], end);
    to.ends[list] = end;
  }

  // Finding the end of each row would be a branch that is hard to predict. So the entries are first marked with the
  // number of rows that end before them, a block at a time, and one loop takes them all.
  constexpr int32_t kBlock = 1024;
  std::array<int32_t, kBlock> rows_ended;
  int32_t row = 0;
  int64_t unmarked_row = 0;
  for (int32_t first = 0; first < end; first += kBlock) {
    const int32_t count = std::min(kBlock, end - first);
    std::fill_n(rows_ended.begin(), count, 0);
    for (; from.ends[unmarked_row] < first + count; ++unmarked_row) ++rows_ended[from.ends[unmarked_row] - first];

    for (int32_t i = 0; i < count; ++i) {
      row += rows_ended[i];
      const int32_t place = counters[from.sources[first + i]]++;
      to.sources[place] = row;
      if (from.weights != nullptr) to.weights[place] = from.weights[first + i];
    }
  }
}

}  // namespace lazuli::cpu
