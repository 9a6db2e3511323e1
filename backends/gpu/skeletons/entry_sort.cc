// A stable radix sort by the index, from its lowest digit to its highest. The entries start in the order of their
// lines, so they end in that of their rows. Up to 2,048 indices need only one digit.
//
// Each group has one stretch of the entries. For each digit, a first pass counts the values in each stretch, a second
// adds the counts up, and a third moves each entry to its place. Absent entries are dropped on the way.
#include "lazuli/backends/gpu/skeletons/entry_sort.h"

#include <array>
#include <ranges>

#include "lazuli/base/format.h"
#include "lazuli/base/host_memory.h"

namespace lazuli::gpu {
namespace {

constexpr int kMaxDigitBits = 11;

constexpr const char* kCountDigits = R"(
LOCAL unsigned* const counts = (LOCAL unsigned*)shared_memory;
for (int digit = thread; digit < $RADIX; digit += GROUP_SIZE) counts[digit] = 0;
BARRIER();
const idx end = lesser((group + 1) * $STRETCH, $COUNT);
for (idx place = group * $STRETCH + thread * $WIDTH; place < end; place += GROUP_SIZE * $WIDTH) {
  const idx entry = $ENTRY;
  $COUNT_EACH_INDEX
}
BARRIER();
for (int digit = thread; digit < $RADIX; digit += GROUP_SIZE) $OFFSETS[group * $RADIX + digit] = counts[digit];)";

constexpr const char* kCountIndex = "if (present) ATOMIC_INCREMENT(&counts[index >> $SHIFT & ($RADIX - 1)]);";

/// Replaces each count with the sum of those in earlier stretches, and puts the totals after the last. It loads several
/// counts before it stores any, so that it waits for them together.
constexpr const char* kAddUpCounts = R"(
const idx digit = group * GROUP_SIZE + thread, stretches = $STRETCHES;
if (digit < $RADIX) {
  idx total = 0;
  for (idx first = 0; first < stretches; first += 16) {
    idx counts[16];
    EACH(i, 16) counts[i] = first + i < stretches ? $OFFSETS[(first + i) * $RADIX + digit] : 0;
    EACH(i, 16) {
      if (first + i < stretches) $OFFSETS[(first + i) * $RADIX + digit] = total;
      total += counts[i];
    }
  }
  $OFFSETS[stretches * $RADIX + digit] = total;
})";

/// The threads take one entry each at a time, and have to find out which others have the same digit. So each sets its
/// bit in a mask for the low half of its digit, and in one for the high half. Its peers are those that are in both.
constexpr const char* kMoveEntries = R"(
LOCAL idx* const next_places = (LOCAL idx*)shared_memory;
LOCAL idx* const totals = next_places + $RADIX;
LOCAL unsigned* const masks = (LOCAL unsigned*)(totals + GROUP_SIZE);
GLOBAL const idx* const all_counts = $OFFSETS + $STRETCHES * $RADIX;

const int first_digit = thread * $DIGITS_OF_THREAD, end_digit = lesser(first_digit + $DIGITS_OF_THREAD, $RADIX);
idx earlier = 0;
for (int digit = first_digit; digit < end_digit; ++digit) earlier += all_counts[digit];
totals[thread] = earlier;
BARRIER();
earlier = 0;
for (int other = 0; other < thread; ++other) earlier += totals[other];
for (int digit = first_digit; digit < end_digit; ++digit) {
  next_places[digit] = earlier + $OFFSETS[group * $RADIX + digit];
  earlier += all_counts[digit];
}
if ($IS_FIRST_DIGIT && group == 0 && thread == GROUP_SIZE - 1) *$PRESENT = earlier;

const idx end = lesser((group + 1) * $STRETCH, $COUNT);
const int word = thread / 32;
const unsigned bit = 1u << thread % 32;
for (idx first = group * $STRETCH; first < end; first += GROUP_SIZE) {
  for (int i = thread; i < $MASKS * $WORDS; i += GROUP_SIZE) masks[i] = 0;
  BARRIER();
  const idx place = first + thread;
  idx entry = 0;
  int digit = -1;
  if (place < end) {
    entry = $ENTRY;
    $DESCRIBE_ENTRY
    if (present) digit = index >> $SHIFT & ($RADIX - 1);
  }
  const int low_mask = (digit & 31) * $WORDS, high_mask = (32 + digit / 32) * $WORDS;
  if (digit >= 0) {
    ATOMIC_OR(&masks[low_mask + word], bit);
    ATOMIC_OR(&masks[high_mask + word], bit);
  }
  BARRIER();
  int rank = 0, peers = 0;
  if (digit >= 0) {
    EACH(i, $WORDS) {
      const unsigned both = masks[low_mask + i] & masks[high_mask + i];
      peers += POPULATION_COUNT(both);
      rank += i > word ? 0 : POPULATION_COUNT(i < word ? both : both & (bit - 1));
    }
    $TARGET[next_places[digit] + rank] = entry;
  }
  BARRIER();
  if (digit >= 0 && rank == 0) next_places[digit] += peers;
})";

/// A binary search for each row.
constexpr const char* kFindStarts = R"(
const idx row = group * GROUP_SIZE + thread;
if (row <= $ROWS) {
  idx low = 0, high = *$PRESENT;
  while (low < high) {
    const idx middle = low + (high - low) / 2, entry = $ORDER[middle];
    $DESCRIBE_ENTRY
    if (entry_row < row) low = middle + 1;
    else high = middle;
  }
  $STARTS[row] = low;
})";

/// The axis along which entries follow each other, or -1 if there is only one entry.
int innermost_axis(const LoopNest& nest, const Axes& entries) {
  for (const int axis : std::views::reverse(entries)) {
    if (nest.count({axis})(/*batch=*/2) > 1) return axis;
  }
  return -1;
}

}  // namespace

ScatterAxes::ScatterAxes(const LoopNest& nest) : terms(nest.reduced_axes()) {
  for (const int axis : nest.kept_axes()) (nest.moves(0, axis) ? lines : columns).push_back(axis);
  entries = lines;
  entries.insert(entries.end(), terms.begin(), terms.end());
  rows = nest.count(lines);
  rows.factor *= nest.kernel->index_limit;
}

std::string describe_entry(const KernelText& text, const ScatterAxes& axes) {
  const LoopNest& nest = text.nest();
  const std::string line =
      axes.lines.empty() ? "0" : "(idx)((uidx)entry / (uidx)" + nest.count(axes.terms).text() + ")";
  return text.coordinates(axes.entries, "entry") + text.index() +
         formatted("const idx entry_row = present ? index * %s + %s : 0;\n", nest.count(axes.lines).text(), line);
}

SortedEntries sort_entries(const KernelText& text, const ScatterAxes& axes) {
  Context& context = text.context();
  const int64_t group_size = text.geometry().group_size;
  const int64_t index_bytes = context.index_bytes();
  const Count entries = text.nest().count(axes.entries);
  const Count rows = axes.rows;

  const auto bits =
      std::clamp<int64_t>(static_cast<int64_t>(std::bit_width<uint64_t>(text.kernel().index_limit - 1)), 1, 31);
  const auto digits = static_cast<int>(divide_up(bits, kMaxDigitBits));
  const int64_t digit_bits = divide_up(bits, digits);
  const int64_t radix = int64_t{1} << digit_bits;
  const int64_t masks = 32 + divide_up(radix, 32);
  const int64_t words = divide_up(group_size, 32);

  const auto stretches = [=, most = 4 * text.geometry().compute_units](int64_t batch) {
    return std::clamp<int64_t>(entries(batch) / (4 * group_size), 1, most);
  };
  const auto offset_count = [=](int64_t batch) { return (stretches(batch) + 1) * radix; };
  const std::string stretch_count = context.add_setting(stretches);
  const std::string stretch = context.add_setting(
      [=](int64_t batch) { return round_up(divide_up(entries(batch), stretches(batch)), kVectorWidth); });
  const std::string offsets = context.add_array("idx", index_bytes, offset_count);
  const std::string present = context.add_array("idx", index_bytes, Count());
  const std::array orders = {context.add_array("idx", index_bytes, entries),
                             context.add_array("idx", index_bytes, entries)};

  const auto bytes_of = [=](const PerBatch& count) -> BytesPerBatch {
    return [=](int64_t batch) { return static_cast<double>(count(batch) * index_bytes); };
  };
  const BytesPerBatch of_indices = text.nest().bytes_of(0);
  const BytesPerBatch of_offsets = bytes_of(offset_count);

  SortedEntries sorted = {
      .order = orders[(digits - 1) % 2],
      .starts = context.add_array("idx", index_bytes, [=](int64_t batch) { return rows(batch) + 1; })};
  for (int digit = 0; digit < digits; ++digit) {
    // Only before the first move are the entries in the order of their indices' memory.
    const KernelText counter = text.with_index_vectors(digit == 0 ? innermost_axis(text.nest(), axes.entries) : -1);
    const std::string count_each_index =
        counter.coordinates(axes.entries, "entry") +
        counter.for_each_index(fill(kCountIndex, {{"$SHIFT", digit * digit_bits}, {"$RADIX", radix}}));
    const auto filled = [&](const char* skeleton) {
      return text.with_pointers(fill(skeleton, {{"$RADIX", radix},
                                                {"$WIDTH", counter.width()},
                                                {"$COUNT_EACH_INDEX", count_each_index},
                                                {"$SHIFT", digit * digit_bits},
                                                {"$DIGITS_OF_THREAD", divide_up(radix, group_size)},
                                                {"$MASKS", masks},
                                                {"$WORDS", words},
                                                {"$STRETCH", stretch},
                                                {"$STRETCHES", stretch_count},
                                                {"$OFFSETS", offsets},
                                                {"$PRESENT", present},
                                                {"$IS_FIRST_DIGIT", digit == 0 ? "true" : "false"},
                                                {"$COUNT", digit == 0 ? entries.text() : "*" + present},
                                                {"$ENTRY", digit == 0 ? "place" : orders[(digit - 1) % 2] + "[place]"},
                                                {"$TARGET", orders[digit % 2]},
                                                {"$DESCRIBE_ENTRY", describe_entry(text, axes)}}));
    };
    const BytesPerBatch of_source = digit == 0 ? of_indices : sum_of({of_indices, bytes_of(entries)});
    sorted.passes.push_back({filled(kCountDigits), stretches, sum_of({of_source, of_offsets}), 4 * radix});
    sorted.passes.push_back(
        {filled(kAddUpCounts), Count{divide_up(radix, group_size)}, sum_of({of_offsets, of_offsets})});
    sorted.passes.push_back({filled(kMoveEntries), stretches, sum_of({of_source, of_offsets, bytes_of(entries)}),
                             (radix + group_size) * index_bytes + 4 * masks * words});
  }

  const auto probes = [=](int64_t batch) {
    return 2 * std::min(entries(batch), rows(batch) * static_cast<int64_t>(std::bit_width<uint64_t>(entries(batch)))) +
           rows(batch);
  };
  sorted.passes.push_back({text.with_pointers(fill(kFindStarts, {{"$ROWS", rows.text()},
                                                                 {"$PRESENT", present},
                                                                 {"$ORDER", sorted.order},
                                                                 {"$STARTS", sorted.starts},
                                                                 {"$DESCRIBE_ENTRY", describe_entry(text, axes)}})),
                           [=](int64_t batch) { return divide_up(rows(batch) + 1, group_size); }, bytes_of(probes)});

  int round = -static_cast<int>(sorted.passes.size());
  for (Pass& pass : sorted.passes) pass.round = round++;
  return sorted;
}

}  // namespace lazuli::gpu
