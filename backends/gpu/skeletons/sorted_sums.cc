#include "lazuli/backends/gpu/skeletons/sorted_sums.h"

#include "lazuli/backends/gpu/skeletons/skeletons.h"
#include "lazuli/base/format.h"

namespace lazuli::gpu {
namespace {

constexpr int64_t kMaxPanelLanes = 16;
/// Segments are as short as this many of them allow, within these limits.
constexpr int64_t kEnoughSegments = 8192;
constexpr int64_t kMinSegmentLength = 32;
constexpr int64_t kMaxSegmentLength = 1024;

constexpr const char* kOverPanels = R"(
const idx items = $ITEMS, groups_of_panel = (items + $TEAMS - 1) / $TEAMS;
const idx item = (uidx)group % (uidx)groups_of_panel * $TEAMS + thread / $LANES;
const idx column = ((uidx)group / (uidx)groups_of_panel * $LANES + thread % $LANES) * $WIDTH;
if (item < items && column < $COLUMNS$CONDITION) {
  $WORK
})";

/// The first items are the segments, and the others the heads. A segment in which a row starts at once is all head.
constexpr const char* kSumItem = R"(
const idx segments = $SEGMENTS, length = $SEGMENT_LENGTH;
const bool is_head = item >= segments;
idx row = item - segments, begin = item * length, end = 0;
if (is_head) {
  begin = $STARTS[row];
} else if (begin < $STARTS[$ROWS]) {
  const idx entry = $ORDER[begin];
  $DESCRIBE_ENTRY
  row = entry_row;
}
if (row >= 0 && (is_head || $STARTS[row] < begin)) {
  end = lesser($STARTS[row + 1], (begin | (length - 1)) + 1);
  $REAL subtotal[$WIDTH] = {0};
  $ADD_ENTRIES
  if (is_head) {
    $STORE_HEAD
  } else {
    EACH(e, $WIDTH) $PARTIAL_SUMS[item * $COLUMNS + column + e] = subtotal[e];
  }
})";

constexpr const char* kAddEntries = R"($COLUMN_COORDINATES
UNROLL(8)
for (idx place = begin; place < end; ++place) {
  const idx entry = $ORDER[place];
  $ENTRY_COORDINATES
  $ADD_TERM
})";

constexpr const char* kAddPartialSums = R"({
const idx length = $SEGMENT_LENGTH, end_segment = (uidx)($STARTS[row + 1] + length - 1) / (uidx)length;
for (idx first = (uidx)$STARTS[row] / (uidx)length + 1; first < end_segment; first += $SERIAL_TERMS) {
  $REAL run[$WIDTH] = {0};
  UNROLL(4)
  for (idx segment = first; segment < lesser(first + $SERIAL_TERMS, end_segment); ++segment) {
    EACH(e, $WIDTH) run[e] += $PARTIAL_SUMS[segment * $COLUMNS + column + e];
  }
  EACH(e, $WIDTH) subtotal[e] += run[e];
}
})";

constexpr const char* kSumRow = R"(
$REAL gradient[$WIDTH];
{
  const idx begin = $STARTS[row], end = lesser($STARTS[row + 1], (begin | ($SEGMENT_LENGTH - 1)) + 1);
  $REAL subtotal[$WIDTH] = {0};
  $ADD_ENTRIES
  $ADD_PARTIAL_SUMS
  EACH(e, $WIDTH) gradient[e] = subtotal[e];
}
)";

/// Declares the `index` and the coordinates of `row`.
constexpr const char* kPlaceRow = R"(const int index = (uidx)row / (uidx)$LINES;
const idx line = (uidx)row % (uidx)$LINES;
$LINE_COORDINATES)";

constexpr const char* kFindBound = R"({
float largest = 0;
for (idx point = (group * GROUP_SIZE + thread) * $WIDTH; point < $POINTS; point += $GROUPS * GROUP_SIZE * $WIDTH) {
  $COORDINATES
  $FETCH
  EACH(e, $WIDTH) largest = maximum_float(largest, fabs($ELEMENT));
}
largest = reduce_team_float(true, largest, team_memory, GROUP_SIZE, 1);
if (thread == 0) $BOUNDS[$FACTOR * $GROUPS + group] = largest;
}
)";

/// Twice the sum of the largest possible terms, which leaves room for rounding.
constexpr const char* kCombineBounds = R"(float bound = 2.0f * $ENTRIES;
for (int factor = 0; factor < $FACTORS; ++factor) {
  float largest = 0;
  for (int i = thread; i < $GROUPS; i += GROUP_SIZE) largest = maximum_float(largest, $BOUNDS[factor * $GROUPS + i]);
  bound *= reduce_team_float(true, largest, team_memory, GROUP_SIZE, 1);
})";

}  // namespace

std::string add_scattered_term(const KernelText& text) {
  const bool has_values = text.nest().input_count > 2;
  const std::string term = text.input(1) + (has_values ? " * " + text.input(2) : "");
  return text.fetch(1) + (has_values ? text.fetch(2) : "") + text.for_each_element("subtotal[e] += " + term + ";");
}

SortedSums::SortedSums(const KernelText& text)
    : axes_(text.nest()),
      text_(text.with_vectors(last_of(axes_.columns))),
      sorted_(sort_entries(text, axes_)),
      columns_(text.nest().count(axes_.columns)) {
  const Count entries = text.nest().count(axes_.entries);
  const auto length = [=](int64_t batch) {
    return power_of_two(std::max(entries(batch) / kEnoughSegments, kMinSegmentLength), kMaxSegmentLength);
  };
  segments_ = [=](int64_t batch) { return divide_up(entries(batch), length(batch)); };
  segment_length_ = text.context().add_setting(length);
  const DType dtype = text.sum_type();
  partial_sums_ = text.context().add_array(
      type_text(dtype), size_of(dtype),
      [segments = segments_, columns = columns_](int64_t batch) { return segments(batch) * columns(batch); });
}

BytesPerBatch SortedSums::bytes_of_partial_sums() const {
  return [segments = segments_, columns = columns_, bytes = size_of(text_.sum_type())](int64_t batch) {
    return static_cast<double>(segments(batch) * columns(batch) * bytes);
  };
}

/// The sorted list and the terms.
BytesPerBatch SortedSums::bytes_of_entries() const {
  const LoopNest& nest = text_.nest();
  std::vector<BytesPerBatch> terms = {[entries = nest.count(axes_.entries), bytes = text_.context().index_bytes()](
                                          int64_t batch) { return static_cast<double>(entries(batch) * bytes); }};
  for (int view = 1; view < nest.input_count; ++view) terms.push_back(nest.bytes_of(view));
  return sum_of(terms);
}

Pass SortedSums::pass_over_panels(const KernelText& text, const PerBatch& items, const std::string& condition,
                                  const std::string& work) const {
  const int64_t group_size = text.geometry().group_size;
  const int64_t max_lanes = std::min(kMaxPanelLanes, group_size);
  const int64_t lanes = columns_.batched ? max_lanes : power_of_two(columns_.factor / text.width(), max_lanes);
  const int64_t teams = group_size / lanes;
  const std::string body = fill(kOverPanels, {{"$ITEMS", text.context().add_setting(items)},
                                              {"$TEAMS", teams},
                                              {"$LANES", lanes},
                                              {"$WIDTH", text.width()},
                                              {"$COLUMNS", columns_.text()},
                                              {"$CONDITION", condition},
                                              {"$WORK", work}});
  return {text.with_pointers(body), [=, columns = columns_, panel = lanes * text.width()](int64_t batch) {
            return divide_up(items(batch), teams) * divide_up(columns(batch), panel);
          }};
}

std::string SortedSums::add_entries(const KernelText& text) const {
  return text.with_pointers(fill(kAddEntries, {{"$COLUMN_COORDINATES", text.coordinates(axes_.columns, "column")},
                                               {"$ORDER", sorted_.order},
                                               {"$ENTRY_COORDINATES", text.coordinates(axes_.entries, "entry")},
                                               {"$ADD_TERM", add_scattered_term(text)}}));
}

std::string SortedSums::add_partial_sums(int width) const {
  return fill(kAddPartialSums, {{"$SEGMENT_LENGTH", segment_length_},
                                {"$STARTS", sorted_.starts},
                                {"$SERIAL_TERMS", kMaxSerialTerms},
                                {"$REAL", type_text(text_.sum_type())},
                                {"$WIDTH", width},
                                {"$PARTIAL_SUMS", partial_sums_},
                                {"$COLUMNS", columns_.text()}});
}

std::string SortedSums::store_row(const KernelText& text) const {
  return fill(kPlaceRow, {{"$LINES", text.nest().count(axes_.lines).text()},
                          {"$LINE_COORDINATES", text.coordinates(axes_.lines, "line")}}) +
         text.coordinates(axes_.columns, "column") + text.store(text.nest().output(), "subtotal");
}

Pass SortedSums::summing_pass(bool with_heads) const {
  const std::string work = fill(kSumItem, {{"$SEGMENTS", text_.context().add_setting(segments_)},
                                           {"$SEGMENT_LENGTH", segment_length_},
                                           {"$STARTS", sorted_.starts},
                                           {"$ORDER", sorted_.order},
                                           {"$ROWS", axes_.rows.text()},
                                           {"$COLUMNS", columns_.text()},
                                           {"$DESCRIBE_ENTRY", describe_entry(text_, axes_)},
                                           {"$REAL", type_text(text_.sum_type())},
                                           {"$WIDTH", text_.width()},
                                           {"$ADD_ENTRIES", add_entries(text_)},
                                           {"$STORE_HEAD", with_heads ? store_row(text_) : ""},
                                           {"$PARTIAL_SUMS", partial_sums_}});
  const auto items = [=, segments = segments_, rows = axes_.rows](int64_t batch) {
    return segments(batch) + (with_heads ? rows(batch) : 0);
  };
  Pass pass = pass_over_panels(text_, items, "", work);
  pass.bytes = sum_of({bytes_of_entries(), bytes_of_partial_sums(), text_.nest().bytes_of(text_.nest().output())});
  return pass;
}

Routine SortedSums::storing_routine() const {
  // The last pass adds the partial sums to the heads, in the rows that have any.
  LoopNest nest = text_.nest();
  nest.views[nest.output()].accumulate = 1;
  const KernelText adding = KernelText(nest, text_.context()).with_width(last_of(axes_.columns), text_.width());
  const std::string has_partial_sums =
      formatted(" && %s[item + 1] > (%s[item] | (%s - 1)) + 1", sorted_.starts, sorted_.starts, segment_length_);
  const std::string work =
      formatted("const idx row = item;\n%s subtotal[%d] = {0};\n%s\n%s", type_text(text_.sum_type()), adding.width(),
                add_partial_sums(adding.width()), store_row(adding));
  Pass last = pass_over_panels(adding, axes_.rows, has_partial_sums, work);
  last.bytes = [partial_sums = bytes_of_partial_sums(), rows = nest.bytes_of(nest.output())](int64_t batch) {
    return partial_sums(batch) + std::min(rows(batch), 2 * partial_sums(batch));
  };
  last.round = 1;
  last.may_lag = true;

  Routine routine = sorted_.passes;
  routine.insert(routine.end(), {summing_pass(/*with_heads=*/true), last});
  return routine;
}

// ---- On demand ----

Pass SortedSums::bounding_pass() const {
  const LoopNest& nest = text_.nest();
  const int64_t groups = text_.geometry().busy_groups();
  std::string body;
  std::vector<BytesPerBatch> bytes;
  for (int view = 1; view < nest.input_count; ++view) {
    const Axes axes = nest.axes_where([&](int axis) { return nest.moves(view, axis); });
    const KernelText text = text_.with_vectors(last_of(axes), view);
    body += fill(kFindBound, {{"$WIDTH", text.width()},
                              {"$POINTS", nest.count(axes).text()},
                              {"$GROUPS", groups},
                              {"$COORDINATES", text.coordinates(axes, "point")},
                              {"$FETCH", text.fetch(view)},
                              {"$ELEMENT", text.input(view)},
                              {"$BOUNDS", bounds_},
                              {"$FACTOR", view - 1}});
    bytes.push_back(nest.bytes_of(view));
  }
  return {text_.with_pointers(body), Count{groups}, sum_of(bytes)};
}

Routine SortedSums::preparing_routine() {
  bounds_ = text_.context().add_array("float", sizeof(float), Count{2 * text_.geometry().busy_groups()});
  Routine routine = sorted_.passes;
  routine.insert(routine.end(), {summing_pass(/*with_heads=*/false), bounding_pass()});
  return routine;
}

std::string SortedSums::sum_row(int width) const {
  return fill(kSumRow, {{"$REAL", type_text(text_.sum_type())},
                        {"$WIDTH", width},
                        {"$STARTS", sorted_.starts},
                        {"$SEGMENT_LENGTH", segment_length_},
                        {"$ADD_ENTRIES", add_entries(text_.with_width(last_of(axes_.columns), width))},
                        {"$ADD_PARTIAL_SUMS", add_partial_sums(width)}});
}

Routine SortedSums::updating_routine(const KernelText& map) const {
  const KernelText text = map.with_vectors(2);
  std::string condition = and_no_fault(text.kernel());
  if (text.kernel().skips_absent_rows != 0)
    condition += formatted(" && %s[item] < %s[item + 1]", sorted_.starts, sorted_.starts);
  const std::string work =
      absl::StrCat("const idx row = item;\n", sum_row(text.width()), text.coordinates({0, 1}, "row"),
                   "const idx c2 = column;\n", text.compute_and_store_all());
  Pass pass = pass_over_panels(text, axes_.rows, condition, work);
  pass.bytes = sum_of({text.bytes(), bytes_of_entries(), bytes_of_partial_sums()});
  return {pass};
}

Routine SortedSums::checking_routine(const KernelText& check) const {
  const std::string prepare = fill(kCombineBounds, {{"$ENTRIES", text_.nest().count(axes_.entries).text()},
                                                    {"$FACTORS", text_.nest().input_count - 1},
                                                    {"$GROUPS", text_.geometry().busy_groups()},
                                                    {"$BOUNDS", bounds_}});
  return check_routine(check, {.prepare = prepare,
                               .is_needed = formatted("!(bound < %s)", constant_text(check.kernel().fill, DType::kF32)),
                               .sum = "const idx row = c0, column = c1;\n" + sum_row(1)});
}

}  // namespace lazuli::gpu
