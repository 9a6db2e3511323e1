#include "lazuli/backends/gpu/skeletons/tile_product.h"

#include "lazuli/base/format.h"

namespace lazuli::gpu {
namespace {

constexpr const char* kDeclarations = R"(const int down = thread / $ACROSS, across = thread % $ACROSS;
LOCAL $REAL* const left_slice = (LOCAL $REAL*)shared_memory;
LOCAL $REAL* const right_slice = left_slice + $LEFT_ELEMENTS;
)";

constexpr const char* kProduct = R"({
const idx begin_step = $BEGIN, end_step = $END;
$REGISTERS
$FETCH_FIRST
for (idx slice = begin_step; slice < end_step; slice += $DEPTH) {
  $FETCH_CURRENT
  $COPY
  BARRIER();
  $FETCH_NEXT
  EACH(k, $TERMS) {
    $REAL row_factors[$SIDE], column_factors[$SIDE];
    $READ_LEFT
    $READ_RIGHT
    EACH(i, $SIDE) EACH(j, $SIDE) $SUMS[i][j] = fma(row_factors[i], column_factors[j], $SUMS[i][j]);
  }
  $AFTER_SLICE
  BARRIER();
}
}
)";

/// The threads deal out the vectors of a slice. What lies beyond the matrix or its bounds is 0.
constexpr const char* kFetch = R"(EACH(turn, $TURNS) {
  const int slot = turn * GROUP_SIZE + thread;
  const idx line = $FIRST_LINE + $LINE, depth = $FIRST_STEP + $STEP;
  $COORDINATES
  EACH(e, $WIDTH) $REGISTERS[turn][e] = 0;
  if (slot < $SLOTS && line < $LINES && depth < end_step && $IS_INSIDE) {
    $LOAD
  }
}
)";

constexpr const char* kCopy = R"(EACH(turn, $TURNS) {
  const int slot = turn * GROUP_SIZE + thread;
  if (slot < $SLOTS) {
    $STORE
  }
}
)";

/// Brings the slices of one factor to the group's memory.
class SliceLoader {
 public:
  SliceLoader(const KernelText& text, const Factor& factor, std::string name, int64_t lines, int64_t stride)
      : factor_(factor),
        name_(std::move(name)),
        stride_(stride),
        runs_along_depth_(stride_of_last(text, factor.depth_axes) == 1 && stride_of_last(text, factor.line_axes) != 1),
        text_(text.with_vectors(last_of(runs_along_depth_ ? factor.depth_axes : factor.line_axes), factor.view)),
        slots_(lines * kSliceDepth / text_.width()),
        turns_(divide_up(slots_, text.geometry().group_size)) {
    const int64_t slots_along = (runs_along_depth_ ? kSliceDepth : lines) / text_.width();
    line_ = formatted("slot %% %d * %d", slots_along, text_.width());
    step_ = formatted("slot / %d", slots_along);
    if (runs_along_depth_) std::swap(line_, step_);
  }

  std::string registers() const {
    return formatted("%s %s_fetched[%d][%d];\n", type_text(text_.dtype(factor_.view)), name_, turns_, text_.width());
  }

  std::string fetch(const char* first_step) const {
    return fill(kFetch, {{"$TURNS", turns_},
                         {"$SLOTS", slots_},
                         {"$FIRST_LINE", factor_.first_line},
                         {"$FIRST_STEP", first_step},
                         {"$LINE", line_},
                         {"$STEP", step_},
                         {"$LINES", text_.nest().count(factor_.line_axes).text()},
                         {"$COORDINATES", text_.coordinates(factor_.line_axes, "line") +
                                              text_.coordinates(factor_.depth_axes, "depth")},
                         {"$WIDTH", text_.width()},
                         {"$REGISTERS", name_ + "_fetched"},
                         {"$IS_INSIDE", text_.is_inside(factor_.view)},
                         {"$LOAD", text_.load(factor_.view, name_ + "_fetched[turn]")}});
  }

  std::string copy() const {
    const std::string place = formatted("%s_slice + (%s) * %d + %s", name_, step_, stride_, line_);
    const std::string store =
        text_.width() > 1 && !runs_along_depth_
            ? formatted("STORE4(LOCAL, float4, %s, %s_fetched[turn]);", place, name_)
            : formatted("EACH(e, %d) (%s)[e * %d] = %s_fetched[turn][e];", text_.width(), place, stride_, name_);
    return fill(kCopy, {{"$TURNS", turns_}, {"$SLOTS", slots_}, {"$STORE", store}});
  }

 private:
  int64_t stride_of_last(const KernelText& text, const Axes& axes) const {
    return axes.empty() ? 0 : text.nest().views[factor_.view].strides[axes.back()];
  }

  const Factor& factor_;
  std::string name_;
  int64_t stride_;
  /// Whether neighbouring threads, and the elements of a vector, go along the depth.
  bool runs_along_depth_;
  KernelText text_;
  int64_t slots_;
  int64_t turns_;
  /// Where in the slice the vector of a `slot` starts.
  std::string line_;
  std::string step_;
};

std::string read_factors(const TileShape& shape, const char* to, const std::string& from) {
  if (shape.dtype == DType::kF32) return formatted("LOAD4(LOCAL, float4, %s, %s);", to, from);
  return formatted("EACH(i, %d) %s[i] = (%s)[i];", shape.side, to, from);
}

}  // namespace

TileShape::TileShape(DType type, int64_t group_size, int64_t max_rows, int64_t max_columns, int64_t min_side)
    : dtype(type), side(type == DType::kF32 ? kVectorWidth : 2) {
  const int64_t square = int64_t{1} << (std::bit_width<uint64_t>(group_size) / 2);
  const auto threads_for = [&](int64_t lines) {
    return power_of_two(divide_up(std::max(lines, min_side * side / kVectorWidth), side), square);
  };
  threads_across = threads_for(max_columns);
  if (threads_across == square) threads_across = std::max(square, group_size / threads_for(max_rows));
  threads_down = group_size / threads_across;
}

std::string TileShape::declarations() const {
  return fill(
      kDeclarations,
      {{"$ACROSS", threads_across}, {"$REAL", type_text(dtype)}, {"$LEFT_ELEMENTS", kSliceDepth * row_stride()}});
}

std::string TileProduct::body(const KernelText& text) const {
  std::vector<SliceLoader> loaders;
  if (resident_left.empty()) loaders.emplace_back(text, left, "left", shape.rows(), shape.row_stride());
  loaders.emplace_back(text, right, "right", shape.columns(), shape.column_stride());
  const auto for_both = [&](auto part, auto... arguments) {
    std::string statements;
    for (const SliceLoader& loader : loaders) statements += (loader.*part)(arguments...);
    return statements;
  };

  const std::string left_rows =
      resident_left.empty() ? formatted("left_slice + k * %d", shape.row_stride())
                            : formatted("%s + (slice - begin_step + k) * %d", resident_left, shape.row_stride());
  // A resident left factor has a row for each column of the tile, which in a small group are fewer than a slice has.
  const int64_t terms = resident_left.empty() ? kSliceDepth : std::min<int64_t>(kSliceDepth, shape.columns());
  const std::string next_slice = formatted("slice + %d", kSliceDepth);
  return fill(kProduct,
              {{"$BEGIN", begin},
               {"$END", end},
               {"$DEPTH", kSliceDepth},
               {"$TERMS", terms},
               {"$REGISTERS", for_both(&SliceLoader::registers)},
               {"$FETCH_FIRST", prefetches ? for_both(&SliceLoader::fetch, "begin_step") : ""},
               {"$FETCH_CURRENT", prefetches ? "" : for_both(&SliceLoader::fetch, "slice")},
               {"$FETCH_NEXT", prefetches ? for_both(&SliceLoader::fetch, next_slice.c_str()) : ""},
               {"$COPY", for_both(&SliceLoader::copy)},
               {"$REAL", type_text(shape.dtype)},
               {"$SIDE", shape.side},
               {"$READ_LEFT", read_factors(shape, "row_factors", formatted("%s + down * %d", left_rows, shape.side))},
               {"$READ_RIGHT",
                read_factors(shape, "column_factors",
                             formatted("right_slice + k * %d + across * %d", shape.column_stride(), shape.side))},
               {"$SUMS", sums},
               {"$AFTER_SLICE", after_slice}});
}

}  // namespace lazuli::gpu
