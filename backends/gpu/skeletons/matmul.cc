// A group computes one tile of the result. If the tiles are too few to fill the device, the depth is split into parts,
// and a second pass adds those up.
#include "lazuli/backends/gpu/skeletons/matmul.h"

#include <algorithm>
#include <array>

#include "lazuli/backends/gpu/skeletons/team_sum.h"
#include "lazuli/backends/gpu/skeletons/tile_product.h"
#include "lazuli/base/format.h"

namespace lazuli::gpu {
namespace {

/// A part is at least this deep.
constexpr int64_t kMinDepthOfPart = 512;
/// For choices that have to be made before the batch size is known.
constexpr int64_t kTypicalBatch = 256;

constexpr const char* kMatmul = R"(
$DECLARATIONS
const idx rows = $ROWS, columns = $COLUMNS, steps = $DEPTH, parts = $PARTS;
const uidx tiles_across = (columns + $TILE_COLUMNS - 1) / $TILE_COLUMNS, tiles_down = (rows + $TILE_ROWS - 1) / $TILE_ROWS;
const idx first_column = (uidx)group % tiles_across * $TILE_COLUMNS;
const idx first_row = (uidx)group / tiles_across % tiles_down * $TILE_ROWS;
const idx part = (uidx)group / tiles_across / tiles_down % (uidx)parts;
const idx matrix = (uidx)group / tiles_across / tiles_down / (uidx)parts;
const idx steps_of_part = (uidx)(steps + parts * $SLICE - 1) / (uidx)(parts * $SLICE) * $SLICE;
$STACK_COORDINATES

$REAL sums[$SIDE][$SIDE] = {{0}};
$BEFORE_PRODUCT
$PRODUCT
$AFTER_PRODUCT

EACH(i, $SIDE) EACH(j, $SIDE / $WIDTH) {
  const idx row = first_row + down * $SIDE + i, column = first_column + across * $SIDE + j * $WIDTH;
  if (row < rows && column < columns) {
    const idx element = (matrix * rows + row) * columns + column;
    $COORDINATES
    $REAL total[$WIDTH];
    EACH(e, $WIDTH) total[e] = sums[i][j * $WIDTH + e];
    $REPAIR
    $STORE
  }
})";

/// A sum that is longer than kMaxPlainSum is put aside at such intervals.
constexpr const char* kPutSumsAside = R"(if ((slice - begin_step) % $INTERVAL == $INTERVAL - $SLICE) {
  EACH(i, $SIDE) EACH(j, $SIDE) earlier_sums[i][j] += sums[i][j], sums[i][j] = 0;
}
)";

constexpr const char* kSumColumns = R"(EACH(turn, $COLUMN_TURNS) {
  const int own = turn * GROUP_SIZE + thread;
  if (first_row == 0 && own < $TILE_COLUMNS) {
    $REAL of_slice = 0;
    EACH(k, $SLICE) of_slice += right_slice[k * $COLUMN_STRIDE + own];
    column_sums[turn] += of_slice;
  }
}
)";

constexpr const char* kStoreColumnSum = R"(EACH(turn, $COLUMN_TURNS) {
  const int own = turn * GROUP_SIZE + thread;
  if (first_row == 0 && own < $TILE_COLUMNS && first_column + own < columns) {
    $PARTIAL_SUMS[part * columns + first_column + own] = column_sums[turn];
  }
}
)";

/// The tiles take a factor beyond its bounds as 0, and 0 times infinity is NaN. Where such products have to be left
/// out, a NaN is summed again term by term.
constexpr const char* kSumAgain = R"(EACH(e, $WIDTH) if (total[e] != total[e]) {
  const idx own_column = column + e;
  $COLUMN_COORDINATES
  $REAL again = 0;
  UNROLL(1)
  for (idx depth = 0; depth < steps; ++depth) {
    $DEPTH_COORDINATES
    if ($HAS_BOTH) again += $FIRST * $SECOND;
  }
  total[e] = again;
})";

/// Which axes are which. The columns run along the output's adjacent elements, if it has any.
struct MatmulAxes {
  explicit MatmulAxes(const LoopNest& nest) : depth(nest.reduced_axes()) {
    const Axes kept = nest.kept_axes();
    for (const int axis : kept) {
      const bool is_adjacent = nest.views[nest.output()].strides[axis] == 1 && nest.extents[axis] > 1;
      if (is_adjacent && nest.moves(0, axis) && !nest.moves(1, axis)) std::swap(left, right);
    }
    for (const int axis : kept) {
      if (nest.moves(right, axis)) {
        (nest.moves(left, axis) ? stack : columns).push_back(axis);
      } else {
        rows.push_back(axis);
      }
    }
  }

  int left = 0;
  int right = 1;
  Axes stack;
  Axes rows;
  Axes columns;
  Axes depth;
};

TileShape shape_for(const LoopNest& nest, const MatmulAxes& axes, const Geometry& geometry) {
  return {dtype_of(nest.views[0]), geometry.group_size, nest.count(axes.rows)(kTypicalBatch),
          nest.count(axes.columns)(kTypicalBatch)};
}

class MatmulWriter {
 public:
  explicit MatmulWriter(const KernelText& text)
      : nest_(text.nest()),
        axes_(nest_),
        shape_(shape_for(nest_, axes_, text.geometry())),
        steps_(nest_.count(axes_.depth)),
        text_(shape_.side == kVectorWidth ? text.with_vectors(last_of(axes_.columns)) : text) {}

  Routine routine(const LoopNest* column_sum) const {
    const PerBatch tiles = count_tiles();
    const PerBatch parts = count_parts(tiles);
    const bool may_split = (steps_.batched || steps_.factor >= 2 * kMinDepthOfPart) && !nest_.leaves_out_products();
    const auto parts_or_one = [=](int64_t batch) { return may_split ? std::max<int64_t>(parts(batch), 1) : 1; };

    Routine routine(1);
    Extras extras = {.store = store_total(text_)};
    std::vector<BytesPerBatch> moved = {text_.bytes()};
    if (may_split) {
      Axes kept = axes_.stack;
      for (const Axes& axes : {axes_.rows, axes_.columns}) kept.insert(kept.end(), axes.begin(), axes.end());
      const PartialSums partial(text_, kept, parts);
      extras.parts = text_.context().add_setting(parts_or_one);
      extras.store = formatted("if (parts > 1) {\n%s} else {\n%s}", partial.store(text_.width()), extras.store);
      moved[0] = partial.bytes_of_kernel();
      routine.push_back(partial.combining_pass(/*round=*/1));
    }
    if (steps_.batched || steps_.factor > kMaxPlainSum) {
      extras.before = with_sizes("$REAL earlier_sums[$SIDE][$SIDE] = {{0}};");
      extras.after_slice = with_sizes(kPutSumsAside);
      extras.after = with_sizes("EACH(i, $SIDE) EACH(j, $SIDE) sums[i][j] += earlier_sums[i][j];\n");
    }
    if (column_sum != nullptr) {
      const PartialSums partial =
          PartialSums::of_tensor({*column_sum, text_.context()}, column_sum->output(), parts_or_one);
      extras.before += with_sizes("$REAL column_sums[$COLUMN_TURNS] = {0};");
      extras.after_slice += with_sizes(kSumColumns);
      extras.after += fill(with_sizes(kStoreColumnSum).c_str(), {{"$PARTIAL_SUMS", partial.array()}});
      moved.push_back(partial.bytes());
      routine.push_back(partial.combining_pass(/*round=*/1));
    }

    routine[0] = {body(extras), [=](int64_t batch) { return tiles(batch) * parts_or_one(batch); }, sum_of(moved),
                  shape_.shared_bytes()};
    return routine;
  }

 private:
  /// What the skeleton gets for split depth, long sums and column sums.
  struct Extras {
    std::string parts = "1";
    std::string before;
    std::string after_slice;
    std::string after;
    std::string store;
  };

  PerBatch count_tiles() const {
    return [stack = nest_.count(axes_.stack), rows = nest_.count(axes_.rows), columns = nest_.count(axes_.columns),
            shape = shape_](int64_t batch) {
      return stack(batch) * divide_up(rows(batch), shape.rows()) * divide_up(columns(batch), shape.columns());
    };
  }

  /// It is 0 where the depth stays whole.
  PerBatch count_parts(const PerBatch& tiles) const {
    return [tiles, steps = steps_, rows = nest_.count(axes_.rows), columns = nest_.count(axes_.columns),
            units = text_.geometry().compute_units](int64_t batch) -> int64_t {
      if (tiles(batch) == 0 || 2 * tiles(batch) > units) return 0;
      // Beyond two, the parts' results have to stay small beside the factors.
      constexpr int64_t kFactorsOverResults = 8;
      const int64_t affordable =
          steps(batch) * (rows(batch) + columns(batch)) / (kFactorsOverResults * rows(batch) * columns(batch));
      const int64_t parts =
          std::min({4 * units / tiles(batch), steps(batch) / kMinDepthOfPart, std::max<int64_t>(affordable, 2)});
      return parts < 2 ? 0 : parts;
    };
  }

  std::string with_sizes(const char* skeleton) const {
    return fill(skeleton, {{"$REAL", type_text(shape_.dtype)},
                           {"$SIDE", shape_.side},
                           {"$WIDTH", text_.width()},
                           {"$SLICE", kSliceDepth},
                           {"$INTERVAL", kMaxPlainSum},
                           {"$TILE_ROWS", shape_.rows()},
                           {"$TILE_COLUMNS", shape_.columns()},
                           {"$COLUMN_TURNS", divide_up(shape_.columns(), text_.geometry().group_size)},
                           {"$COLUMN_STRIDE", shape_.column_stride()}});
  }

  std::string repair() const {
    if (!nest_.leaves_out_products() || nest_.bounds.empty()) return "";
    return fill(with_sizes(kSumAgain).c_str(), {{"$COLUMN_COORDINATES", text_.coordinates(axes_.columns, "own_column")},
                                                {"$DEPTH_COORDINATES", text_.coordinates(axes_.depth, "depth")},
                                                {"$HAS_BOTH", text_.is_inside(0) + " && " + text_.is_inside(1)},
                                                {"$FIRST", text_.element(0)},
                                                {"$SECOND", text_.element(1)}});
  }

  std::string body(const Extras& extras) const {
    const TileProduct product = {.shape = shape_,
                                 .left = {axes_.left, axes_.rows, axes_.depth, "first_row"},
                                 .right = {axes_.right, axes_.columns, axes_.depth, "first_column"},
                                 .begin = "part * steps_of_part",
                                 .end = "lesser((part + 1) * steps_of_part, steps)",
                                 .sums = "sums",
                                 .prefetches = true,
                                 .after_slice = extras.after_slice};
    return text_.with_pointers(
        fill(with_sizes(kMatmul).c_str(),
             {{"$DECLARATIONS", shape_.declarations()},
              {"$ROWS", nest_.count(axes_.rows).text()},
              {"$COLUMNS", nest_.count(axes_.columns).text()},
              {"$DEPTH", steps_.text()},
              {"$PARTS", extras.parts},
              {"$STACK_COORDINATES", text_.coordinates(axes_.stack, "matrix")},
              {"$BEFORE_PRODUCT", extras.before},
              {"$PRODUCT", product.body(text_)},
              {"$AFTER_PRODUCT", extras.after},
              {"$COORDINATES", text_.coordinates(axes_.rows, "row") + text_.coordinates(axes_.columns, "column")},
              {"$REPAIR", repair()},
              {"$STORE", extras.store}}));
  }

  const LoopNest& nest_;
  MatmulAxes axes_;
  TileShape shape_;
  Count steps_;
  KernelText text_;
};

}  // namespace

bool suits_tiles(const LoopNest& matmul) {
  constexpr int64_t kMinSide = 8;
  constexpr int64_t kMinProducts = 1 << 15;
  const MatmulAxes axes(matmul);
  const auto size_of = [&](const Axes& of) { return matmul.count(of)(kTypicalBatch); };
  const auto [rows, columns, depth] = std::array{size_of(axes.rows), size_of(axes.columns), size_of(axes.depth)};
  return std::min({rows, columns, depth}) >= kMinSide && rows * columns * depth >= kMinProducts;
}

bool can_sum_columns(const LoopNest& matmul, const LoopNest& reduction) {
  const lz_kernel& kernel = *reduction.kernel;
  const bool is_plain_sum =
      kernel.kind == LZ_REDUCE && kernel.combine == LZ_ADD && kernel.instruction_count == 1 && kernel.input_count == 1;
  if (!is_plain_sum || !reduction.batched || reduction.rank() != 2 || reduction.kept_axes() != Axes{1}) return false;

  const MatmulAxes axes(matmul);
  const auto has_bound = [&](const Bound& bound) { return bound.view == axes.right; };
  if (!axes.stack.empty() || axes.columns.size() != 1 || !matmul.count(axes.depth).batched) return false;
  if (std::ranges::any_of(matmul.bounds, has_bound)) return false;

  const lz_view& factor = matmul.views[axes.right];
  const lz_view& summed = reduction.views[0];
  const bool has_same_rows = matmul.is_evenly_spaced(axes.right, axes.depth) &&
                             factor.strides[axes.depth.back()] == summed.strides[0] &&
                             matmul.count(axes.depth).factor == reduction.extents[0];
  const bool has_same_columns =
      factor.strides[axes.columns[0]] == summed.strides[1] && matmul.extents[axes.columns[0]] == reduction.extents[1];
  return factor.tensor == summed.tensor && factor.offset == summed.offset && has_same_rows && has_same_columns &&
         reduction.views[1].strides[1] == 1;
}

Routine matmul_routine(const KernelText& text, const LoopNest* column_sum) {
  return MatmulWriter(text).routine(column_sum);
}

}  // namespace lazuli::gpu
