// Attention in tiles, so that its memory is linear in the length.
//
// A group takes a block of rows, which are queries or keys, through all tiles of columns, which are the other of the
// two. For each tile it computes the scores, turns them into weights in its own memory, and multiplies those with a
// matrix. The forward kernel keeps an online softmax. The backward kernel computes the weights again from the
// statistics: one pass has queries for rows and gives their gradient, and another has keys. So no two groups add to one
// element.
//
// The weight of a hidden pair is -0, and no other is. If a thread's sums for a tile have a NaN, it sums them again
// without those pairs, because what is hidden must add nothing even if it is not finite.
#include <algorithm>
#include <vector>

#include "lazuli/backends/gpu/skeletons/skeletons.h"
#include "lazuli/backends/gpu/skeletons/tile_product.h"
#include "lazuli/base/format.h"

namespace lazuli::gpu {
namespace {

/// A thread has registers for this many tiles across a result. A wider one is cut into panels, each with its own
/// groups.
constexpr int64_t kMaxTilesOfPanel = 2;

/// Under a causal mask the last queries have the most keys, and the first keys the most queries. Those groups go first.
constexpr const char* kFrame = R"(
$DECLARATIONS
LOCAL $REAL* const weights = (LOCAL $REAL*)(shared_memory + $PRODUCT_BYTES);
const idx queries = $QUERIES, keys = $KEYS, problems = $PROBLEMS;
const idx problem = (uidx)group % (uidx)problems;
const idx first_output = (uidx)group / (uidx)problems % $PANELS * $PANEL_WIDTH;
const idx block = (uidx)group / (uidx)problems / $PANELS;
const idx first_row = ($ROWS_ARE_QUERIES ? (queries - 1) / $TILE_ROWS - block : block) * $TILE_ROWS;
const idx begin_column = $IS_CAUSAL && !$ROWS_ARE_QUERIES ? first_row / $TILE_COLUMNS * $TILE_COLUMNS : 0;
const idx end_column = !$ROWS_ARE_QUERIES ? queries : $IS_CAUSAL ? lesser(first_row + $TILE_ROWS, keys) : keys;
$COORDINATES
$BEFORE
for (idx first_column = begin_column; first_column < end_column; first_column += $TILE_COLUMNS) {
  $REAL scores[$SIDE][$SIDE] = {{0}};
  $SCORE_PRODUCT
  bool is_hidden[$SIDE][$SIDE];
  EACH(i, $SIDE) EACH(j, $SIDE) {
    $PAIR
    const bool exists = $QUERY < queries && $KEY < keys && !($IS_CAUSAL && $KEY > $QUERY);
    const $REAL mask = exists ? $MASK : identity_$REAL(true);
    is_hidden[i][j] = mask == identity_$REAL(true);
    scores[i][j] = is_hidden[i][j] ? mask : scores[i][j] * $SCALE + mask;
  }
  $TILE
}
$AFTER)";

constexpr const char* kForwardBefore = R"($REAL largest[$SIDE], sum_of_weights[$SIDE] = {0};
EACH(i, $SIDE) largest[i] = identity_$REAL(true);
)";

constexpr const char* kForwardTile = R"(EACH(i, $SIDE) {
  $REAL new_largest = largest[i];
  EACH(j, $SIDE) new_largest = maximum_$REAL(new_largest, scores[i][j]);
  new_largest = reduce_team_$REAL(true, new_largest, team_memory, $THREADS_ACROSS, 1);
  const $REAL shift = new_largest == identity_$REAL(true) ? 0 : new_largest;
  const $REAL rescaling = exp(largest[i] - shift);
  largest[i] = new_largest;
  sum_of_weights[i] *= rescaling;
  EACH(tile, $TILES) EACH(j, $SIDE) result[tile][i][j] *= rescaling;
  EACH(j, $SIDE) {
    scores[i][j] = exp(scores[i][j] - shift);
    sum_of_weights[i] += scores[i][j];
  }
}
)";

constexpr const char* kForwardAfter = R"(EACH(i, $SIDE) {
  const $REAL sum = reduce_team_$REAL(false, sum_of_weights[i], team_memory, $THREADS_ACROSS, 1);
  const $REAL divisor = sum == 0 ? 1 : sum;
  EACH(tile, $TILES) EACH(j, $SIDE) result[tile][i][j] /= divisor;
  const idx $QUERY = first_row + down * $SIDE + i;
  if ($QUERY < queries && across == 0 && first_output == 0) {
    (&$STATISTICS)[0] = largest[i] == identity_$REAL(true) ? 0 : largest[i];
    (&$STATISTICS)[1] = 1 / divisor;
  }
}
)";

/// `slopes` starts as dy · v, and becomes the gradient by the products q · k.
constexpr const char* kBackwardTile = R"($REAL slopes[$SIDE][$SIDE] = {{0}};
$SLOPE_PRODUCT
EACH(i, $SIDE) EACH(j, $SIDE) if (!is_hidden[i][j]) {
  $PAIR
  scores[i][j] = exp(scores[i][j] - (&$STATISTICS)[0]) * (&$STATISTICS)[1];
  slopes[i][j] = scores[i][j] * (slopes[i][j] - $MEAN_SLOPES[problem * queries + $QUERY]) * $SCALE;
}
)";

/// Σ dy * y for each query, with a team for each.
constexpr const char* kMeanSlopes = R"(
const idx row = group * (GROUP_SIZE / $LANES) + thread / $LANES;
$COORDINATES
$REAL sum = 0;
if (row < $ROWS) {
  for (idx c$AXIS = thread % $LANES * $WIDTH; c$AXIS < $LENGTH; c$AXIS += $LANES * $WIDTH) {
    $FETCH
    EACH(e, $WIDTH) sum += $PRODUCT;
  }
}
sum = reduce_team_$REAL(false, sum, team_memory, $LANES, 1);
if (row < $ROWS && thread % $LANES == 0) $MEAN_SLOPES[row] = sum;)";

/// Adding 0 turns any other -0 into 0.
constexpr const char* kWeigh = R"(BARRIER();
EACH(i, $SIDE) EACH(j, $SIDE) {
  weights[(across * $SIDE + j) * $ROW_STRIDE + down * $SIDE + i] = is_hidden[i][j] ? -($REAL)0 : $WEIGHTS[i][j] + 0;
}
EACH(tile, $RESULT_TILES) {
  const idx first_of_tile = first_output + tile * $TILE_COLUMNS;
  $REAL terms[$SIDE][$SIDE] = {{0}};
  $PRODUCT
  EACH(i, $SIDE) EACH(j, $SIDE) {
    const idx c$OUTPUT_AXIS = first_of_tile + across * $SIDE + j;
    if (terms[i][j] != terms[i][j] && c$OUTPUT_AXIS < $OUTPUTS) {
      $REAL again = 0;
      UNROLL(1)
      for (int k = 0; k < $TILE_COLUMNS; ++k) {
        const idx c$COLUMN_AXIS = first_column + k;
        const $REAL weight = weights[k * $ROW_STRIDE + down * $SIDE + i];
        if (BITS_OF_FLOAT((float)weight) != 0x80000000u) again += weight * $ELEMENT;
      }
      terms[i][j] = again;
    }
    $RESULT[tile][i][j] += terms[i][j];
  }
}
)";

constexpr const char* kStoreResult = R"(EACH(tile, $RESULT_TILES) EACH(i, $SIDE) EACH(j, $SIDE / $WIDTH) {
  const idx c$ROW_AXIS = first_row + down * $SIDE + i;
  const idx c$OUTPUT_AXIS = first_output + tile * $TILE_COLUMNS + across * $SIDE + j * $WIDTH;
  if (c$ROW_AXIS < $ROWS && c$OUTPUT_AXIS < $OUTPUTS) {
    $STORE
  }
}
)";

/// The inputs of both kernels, and the further ones of the backward kernel.
enum AttentionView : uint8_t { kQ, kK, kV, kY, kStatistics, kDy };

class AttentionWriter {
 public:
  AttentionWriter(const KernelText& text, bool rows_are_queries)
      : text_(text),
        nest_(text.nest()),
        leading_(nest_.axes_where([&](int axis) { return axis < query_; })),
        rows_are_queries_(rows_are_queries),
        shape_(text.dtype(kQ), text.geometry().group_size, INT32_MAX,
               std::max(nest_.extents[depth_], nest_.extents[width_]), /*min_side=*/32) {}

  Pass forward() const {
    const int y = nest_.output();
    const Result result = {"result", y, width_};
    const auto with_result = [&](const char* skeleton) {
      return fill(with_sizes(skeleton).c_str(), {{"$TILES", tiles_of(result)}, {"$STATISTICS", text_.element(y + 1)}});
    };
    return pass({result}, with_result(kForwardBefore), with_result(kForwardTile) + weigh("scores", kV, result),
                with_result(kForwardAfter));
  }

  Pass backward(const std::string& mean_slopes) const {
    const int dq = nest_.output();
    const std::string tile =
        fill(with_sizes(kBackwardTile).c_str(), {{"$SLOPE_PRODUCT", pair_product(kDy, kV, width_, "slopes")},
                                                 {"$STATISTICS", text_.element(kStatistics)},
                                                 {"$MEAN_SLOPES", mean_slopes}});
    const Result of_queries = {"dq", dq, depth_};
    if (rows_are_queries_) return pass({of_queries}, "", tile + weigh("slopes", kK, of_queries), "");
    const Result of_keys = {"dk", dq + 1, depth_};
    const Result of_values = {"dv", dq + 2, width_};
    return pass({of_keys, of_values}, "", tile + weigh("slopes", kQ, of_keys) + weigh("scores", kDy, of_values), "");
  }

  /// The pass that fills the array `mean_slopes`.
  Pass mean_slopes_pass(const std::string& mean_slopes) const {
    const KernelText text = text_.with_vectors(width_, kDy);
    const int64_t lanes =
        power_of_two(nest_.extents[width_] / text.width(), std::min(kNeighbours, text.geometry().group_size));
    const Count rows = nest_.count(query_axes());
    const std::string body = fill(kMeanSlopes, {{"$LANES", lanes},
                                                {"$COORDINATES", text.coordinates(query_axes(), "row")},
                                                {"$REAL", type_text(shape_.dtype)},
                                                {"$ROWS", rows.text()},
                                                {"$AXIS", width_},
                                                {"$WIDTH", text.width()},
                                                {"$LENGTH", text.size(nest_.extents[width_])},
                                                {"$FETCH", text.fetch(kY) + text.fetch(kDy)},
                                                {"$PRODUCT", text.input(kY) + " * " + text.input(kDy)},
                                                {"$MEAN_SLOPES", mean_slopes}});
    return {text.with_pointers(body),
            [=, teams = text.geometry().group_size / lanes](int64_t batch) { return divide_up(rows(batch), teams); },
            sum_of({nest_.bytes_of(kY), nest_.bytes_of(kDy)})};
  }

  Axes query_axes() const {
    return nest_.axes_where([&](int axis) { return axis <= query_; });
  }

 private:
  /// An output, which the threads sum in an array of this name. Its columns run along `axis`.
  struct Result {
    const char* name;
    int view;
    int axis;
  };

  int row_axis() const { return rows_are_queries_ ? query_ : key_; }
  int column_axis() const { return rows_are_queries_ ? key_ : query_; }
  int64_t tiles_of(const Result& result) const {
    return std::min(divide_up(nest_.extents[result.axis], shape_.columns()), kMaxTilesOfPanel);
  }

  std::string with_sizes(const char* skeleton) const {
    const std::string pair =
        formatted("const idx c%d = first_row + down * %d + i, c%d = first_column + across * %d + j;", row_axis(),
                  shape_.side, column_axis(), shape_.side);
    const double scale = text_.kernel().attention->scale;
    return fill(skeleton, {{"$REAL", type_text(shape_.dtype)},
                           {"$SIDE", shape_.side},
                           {"$THREADS_ACROSS", shape_.threads_across},
                           {"$TILE_ROWS", shape_.rows()},
                           {"$TILE_COLUMNS", shape_.columns()},
                           {"$ROW_STRIDE", shape_.row_stride()},
                           {"$ROW_AXIS", row_axis()},
                           {"$COLUMN_AXIS", column_axis()},
                           {"$PAIR", pair},
                           {"$QUERY", formatted("c%d", query_)},
                           {"$KEY", formatted("c%d", key_)},
                           {"$KEYS", text_.size(nest_.extents[key_])},
                           {"$SCALE", constant_text(scale, shape_.dtype)}});
  }

  /// Adds the products along `axis` of a view of queries and one of keys to `sums`.
  std::string pair_product(int of_queries, int of_keys, int axis, const char* sums) const {
    return TileProduct{.shape = shape_,
                       .left = {rows_are_queries_ ? of_queries : of_keys, {row_axis()}, {axis}, "first_row"},
                       .right = {rows_are_queries_ ? of_keys : of_queries, {column_axis()}, {axis}, "first_column"},
                       .begin = "0",
                       .end = text_.size(nest_.extents[axis]),
                       .sums = sums}
        .body(text_);
  }

  /// Adds the threads' `weights` times the rows of `view` to the result.
  std::string weigh(const char* weights, int view, const Result& result) const {
    const TileProduct product = {
        .shape = shape_,
        .right = {view, {result.axis}, {column_axis()}, "first_of_tile"},
        .begin = "first_column",
        .end = formatted("lesser(first_column + %d, %s)", shape_.columns(), nest_.count({column_axis()}).text()),
        .sums = "terms",
        .resident_left = "weights"};
    return fill(with_sizes(kWeigh).c_str(), {{"$WEIGHTS", weights},
                                             {"$RESULT_TILES", tiles_of(result)},
                                             {"$RESULT", result.name},
                                             {"$PRODUCT", product.body(text_)},
                                             {"$OUTPUT_AXIS", result.axis},
                                             {"$OUTPUTS", text_.size(nest_.extents[result.axis])},
                                             {"$ELEMENT", text_.element(view)}});
  }

  std::string store(const Result& result) const {
    const KernelText text = shape_.side == kVectorWidth ? text_.with_vectors(result.axis, result.view) : text_;
    return fill(with_sizes(kStoreResult).c_str(),
                {{"$RESULT_TILES", tiles_of(result)},
                 {"$WIDTH", text.width()},
                 {"$ROWS", nest_.count({row_axis()}).text()},
                 {"$OUTPUT_AXIS", result.axis},
                 {"$OUTPUTS", text.size(nest_.extents[result.axis])},
                 {"$STORE", text.store(result.view, formatted("(%s[tile][i] + j * %d)", result.name, text.width()))}});
  }

  Pass pass(const std::vector<Result>& results, std::string before, const std::string& tile, std::string after) const {
    const int64_t panel_width = kMaxTilesOfPanel * shape_.columns();
    int64_t panels = 1;
    std::vector<BytesPerBatch> moved;
    for (const Result& result : results) {
      panels = std::max(panels, divide_up(nest_.extents[result.axis], panel_width));
      before += formatted("%s %s[%d][%d][%d] = {{{0}}};\n", type_text(shape_.dtype), result.name, tiles_of(result),
                          shape_.side, shape_.side);
      after += store(result);
      moved.push_back(nest_.bytes_of(result.view));
    }
    for (int view = 0; view < nest_.input_count; ++view) {
      if (view != kY || nest_.kind == KernelKind::kAttention) moved.push_back(nest_.bytes_of(view));
    }

    const lz_attention& settings = *text_.kernel().attention;
    const Count problems = nest_.count(leading_);
    const Count rows = nest_.count({row_axis()});
    const std::string body = fill(with_sizes(kFrame).c_str(),
                                  {{"$DECLARATIONS", shape_.declarations()},
                                   {"$PRODUCT_BYTES", shape_.shared_bytes()},
                                   {"$QUERIES", nest_.count({query_}).text()},
                                   {"$PROBLEMS", problems.text()},
                                   {"$PANELS", panels},
                                   {"$PANEL_WIDTH", panel_width},
                                   {"$ROWS_ARE_QUERIES", rows_are_queries_ ? "true" : "false"},
                                   {"$IS_CAUSAL", settings.causal != 0 ? "true" : "false"},
                                   {"$COORDINATES", text_.coordinates(leading_, "problem")},
                                   {"$BEFORE", before},
                                   {"$SCORE_PRODUCT", pair_product(kQ, kK, depth_, "scores")},
                                   {"$MASK", settings.has_mask != 0 ? text_.element(nest_.input_count - 1) : "0"},
                                   {"$TILE", tile},
                                   {"$AFTER", after}});
    return {text_.with_pointers(body),
            [=, tile_rows = shape_.rows()](int64_t batch) {
              return problems(batch) * panels * divide_up(rows(batch), tile_rows);
            },
            sum_of(moved), shape_.shared_bytes() + shape_.columns() * shape_.row_stride() * size_of(shape_.dtype)};
  }

  const KernelText& text_;
  const LoopNest& nest_;
  int query_ = nest_.rank() - 4;
  int key_ = query_ + 1;
  int depth_ = query_ + 2;
  int width_ = query_ + 3;
  Axes leading_;
  bool rows_are_queries_;
  TileShape shape_;
};

}  // namespace

Routine attention_routine(const KernelText& text) {
  return {AttentionWriter(text, /*rows_are_queries=*/true).forward()};
}

Routine attention_backward_routine(const KernelText& text) {
  const AttentionWriter by_queries(text, /*rows_are_queries=*/true);
  const AttentionWriter by_keys(text, /*rows_are_queries=*/false);
  const DType dtype = text.dtype(kQ);
  const std::string mean_slopes =
      text.context().add_array(type_text(dtype), size_of(dtype), text.nest().count(by_queries.query_axes()));

  Routine routine = {by_queries.mean_slopes_pass(mean_slopes), by_keys.backward(mean_slopes),
                     by_queries.backward(mean_slopes)};
  routine[1].round = routine[2].round = 1;
  // The two share a launch and their inputs, which count once.
  routine[2].bytes = text.nest().bytes_of(text.nest().output());
  return routine;
}

}  // namespace lazuli::gpu
