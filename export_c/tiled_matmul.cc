#include "lazuli/export_c/tiled_matmul.h"

#include <absl/strings/str_join.h>

#include <algorithm>
#include <optional>
#include <tuple>
#include <utility>

#include "lazuli/base/host_memory.h"
#include "lazuli/base/status.h"

namespace lazuli::export_c {
namespace {

/// Which input is packed, and the axis of its columns.
struct Packing {
  int input;
  int axis;
};

std::optional<Packing> choose_packing(const KernelFunction& function) {
  constexpr int64_t kMinColumns = 3;
  constexpr int64_t kHalfPanel = kPanel / 2;
  // Packing in each run is repaid if this many rows read the result.
  constexpr int64_t kMinRowsToPackFor = 4;
  const Kernel& kernel = function.kernel();
  const View& output = kernel.outputs[0];

  std::optional<Packing> best;
  std::tuple<int64_t, bool, bool, int64_t> best_merit;
  for (const int input : {0, 1}) {
    const View& packed = kernel.inputs[input];
    const View& other = kernel.inputs[1 - input];
    const bool is_weight = function.location_of(packed).weight.has_value();
    const Axes rows =
        function.axes_where([&](int axis) { return output.strides[axis] != 0 && packed.strides[axis] == 0; });
    if (!is_weight && function.count_points(rows) < kMinRowsToPackFor) continue;

    for (const int axis : function.all_axes()) {
      const int64_t columns = kernel.extents[axis];
      if (output.strides[axis] == 0 || other.strides[axis] != 0 || columns < kMinColumns) continue;
      const std::tuple merit(std::min(columns, kHalfPanel), output.strides[axis] == 1, is_weight, columns);
      if (best && merit <= best_merit) continue;
      best = {input, axis};
      best_merit = merit;
    }
  }
  return best;
}

/// Where the view stands at each point of `axes`, in row-major order, apart from its offset.
std::vector<int64_t> positions_along(const Kernel& kernel, const View& view, const Axes& axes) {
  std::vector<int64_t> positions = {0};
  for (const int axis : axes) {
    for (const int64_t start : std::exchange(positions, {})) {
      for (int64_t step = 0; step < kernel.extents[axis]; ++step)
        positions.push_back(start + step * view.strides[axis]);
    }
  }
  return positions;
}

/// The packed operand is [matrices, panels, terms, 16].
class MatmulWriter {
 public:
  MatmulWriter(KernelFunction& function, Packing packing)
      : function_(function),
        kernel_(function.kernel()),
        code_(function.code),
        a_(kernel_.inputs[1 - packing.input]),
        b_(kernel_.inputs[packing.input]),
        column_axis_(packing.axis),
        columns_(kernel_.extents[column_axis_]) {
    const View& output = kernel_.outputs[0];
    for (const int axis : function.all_axes()) {
      if (axis == column_axis_) continue;
      (output.strides[axis] == 0 ? term_axes_ : (b_.strides[axis] == 0 ? row_axes_ : matrix_axes_)).push_back(axis);
    }
    std::ranges::stable_sort(term_axes_, std::greater(), [&](int axis) { return std::abs(a_.strides[axis]); });
    rows_ = function.count_points(row_axes_);
    terms_ = function.count_points(term_axes_);
    matrix_elements_ = round_up(columns_, kPanel) * terms_;
  }

  absl::Status write() {
    const bool is_weight = function_.location_of(b_).weight.has_value();
    if (is_weight) {
      LZ_ASSIGN_OR_RETURN(const int64_t offset, pack_weights());
      function_.add_weights("packed", DType::kF32, offset);
    } else {
      function_.add_work_memory("packed", DType::kF32, matrix_elements_);
    }
    std::string left;
    if (is_narrow(a_.dtype)) {
      const Location& weights = function_.location_of(a_);
      LZ_ASSIGN_OR_RETURN(const Array wide, weights.weight->as(DType::kF32));
      left = function_.add_weights("widened", DType::kF32, function_.weights().place(weights.key + " as f32", wide));
    } else {
      left = function_.pointer(a_);
    }

    write_tile(left, is_weight);
    const std::string tile = std::exchange(code_, Code()).text();
    const std::string tile_parameters = function_.parameters();
    const std::string tile_arguments = function_.parameter_names();

    std::string coordinates;
    std::string coordinate_parameters;
    for (const int axis : matrix_axes_) {
      absl::StrAppend(&coordinates, ", ", KernelFunction::coordinate(axis));
      absl::StrAppend(&coordinate_parameters, ", ptrdiff_t ", KernelFunction::coordinate(axis));
    }
    function_.helper =
        absl::StrCat("INLINE void ", KernelFunction::kHelperName, "(", tile_parameters, coordinate_parameters,
                     ", ptrdiff_t row, int rows, ptrdiff_t column, int columns) {\n", tile, "}\n\n");

    function_.open_loops(matrix_axes_);
    if (!is_weight) write_packing();
    write_calls(absl::StrCat(KernelFunction::kHelperName, "(", tile_arguments, coordinates));
    return absl::OkStatus();
  }

 private:
  absl::StatusOr<int64_t> pack_weights() const {
    const Location& source = function_.location_of(b_);
    std::string key = absl::StrCat(source.key, " packed from ", b_.offset);
    for (const Axes& axes : {matrix_axes_, Axes{column_axis_}, term_axes_}) {
      for (const int axis : axes) absl::StrAppend(&key, " ", kernel_.extents[axis], "*", b_.strides[axis]);
      key += ";";
    }
    if (const int64_t offset = function_.weights().find(key); offset >= 0) return offset;

    LZ_ASSIGN_OR_RETURN(const Array wide, source.weight->as(DType::kF32));
    const std::vector<int64_t> matrices = positions_along(kernel_, b_, matrix_axes_);
    const std::vector<int64_t> terms = positions_along(kernel_, b_, term_axes_);
    LZ_ASSIGN_OR_RETURN(const Array packed, Array::zeros(DType::kF32, {std::ssize(matrices), matrix_elements_}));
    const float* const from = wide.values().data();
    float* to = packed.values().data();
    for (const int64_t matrix : matrices) {
      for (int64_t first = 0; first < columns_; first += kPanel) {
        for (const int64_t term : terms) {
          for (int64_t column = first; column < std::min(first + kPanel, columns_); ++column)
            to[column - first] = from[b_.offset + matrix + term + column * b_.strides[column_axis_]];
          to += kPanel;
        }
      }
    }
    return function_.weights().place(key, packed);
  }

  /// Packs the current matrix.
  void write_packing() {
    const size_t depth = code_.depth();
    code_.open_loop("panel", round_up(columns_, kPanel) / kPanel);
    function_.open_loops(term_axes_);
    code_.line("float* const line = packed + (panel * ", terms_, " + ", number_of_point(term_axes_), ") * ", kPanel,
               ";");
    code_.open_loop("j", kPanel);
    function_.set_coordinate(column_axis_, absl::StrCat("panel * ", kPanel, " + j"));
    const std::string is_inside = absl::StrCat(KernelFunction::coordinate(column_axis_), " < ", columns_);
    code_.line("line[j] = ", is_inside, " ? ", function_.element(b_), " : 0;");
    code_.close_to(depth);
  }

  /// The row-major number of the current point of `axes`.
  std::string number_of_point(const Axes& axes) const {
    View counting = {.strides = Sizes(kernel_.rank())};
    for (auto axis = axes.begin(); axis != axes.end(); ++axis)
      counting.strides[*axis] = function_.count_points({axis + 1, axes.end()});
    return function_.position(counting, axes);
  }

  /// Opens the loop over the tile's rows, and declares their coordinates.
  void open_rows() {
    code_.open("for (int r = 0; r < rows; ++r)");
    int64_t inner_rows = rows_;
    for (const int axis : row_axes_) {
      const bool is_first = inner_rows == rows_;
      inner_rows /= kernel_.extents[axis];
      function_.set_coordinate(
          axis, absl::StrCat("(ptrdiff_t)((size_t)(row + r)", inner_rows > 1 ? absl::StrCat(" / ", inner_rows) : "",
                             is_first ? "" : absl::StrCat(" % ", kernel_.extents[axis]), ")"));
    }
  }

  void write_tile(const std::string& left, bool is_weight) {
    // The last axes of the terms form runs, in which the left operand has equal steps.
    Axes outer_terms = term_axes_;
    const int64_t step = outer_terms.empty() ? 0 : a_.strides[outer_terms.back()];
    int64_t run_length = 1;
    for (; !outer_terms.empty() && a_.strides[outer_terms.back()] == step * run_length; outer_terms.pop_back())
      run_length *= kernel_.extents[outer_terms.back()];
    const std::vector<int64_t> starts = positions_along(kernel_, a_, outer_terms);
    code_.line("static const ptrdiff_t starts[] = {", absl::StrJoin(starts, ", "), "};");

    Axes outer = matrix_axes_;
    outer.insert(outer.end(), row_axes_.begin(), row_axes_.end());
    code_.line("const float* left[TILE_ROWS] = {0};");
    code_.line("float sums[TILE_VECTORS * LANES] ALIGNED;");
    if (row_axes_.empty()) code_.line("(void)row;");
    open_rows();
    code_.line("left[r] = ", left, " + (", function_.position(a_, outer), ");");
    code_.close();

    const std::string matrix = is_weight && !matrix_axes_.empty()
                                   ? absl::StrCat("(", number_of_point(matrix_axes_), ") * ", matrix_elements_, " + ")
                                   : "";
    for (const int axis : matrix_axes_) code_.line("(void)", KernelFunction::coordinate(axis), ";");
    code_.line("multiply_tile(rows, columns, left, starts, ", starts.size(), ", ", run_length, ", ", step,
               ", packed + ", matrix, "column * ", terms_, ", sums, VECTORS(columns) * LANES);");

    open_rows();
    code_.open("for (int c = 0; c < columns; ++c)");
    function_.set_coordinate(column_axis_, "column + c");
    code_.line("const float product MAYBE_UNUSED = sums[r * VECTORS(columns) * LANES + c];");
    function_.store_results();
    code_.close_to(1);
  }

  /// The edges have calls of their own, so that the sizes of every tile are constants.
  void write_calls(const std::string& call) {
    // The operand that the inner loop goes through again and again should stay in the cache.
    constexpr int64_t kCachedElements = 48 << 10;
    struct Side {
      std::string start;
      int64_t extent;
      std::string tile;
    };
    const Side rows = {"row", rows_, "TILE_ROWS"};
    const Side columns = {"column", columns_, rows_ == 1 ? "ROW_COLUMNS" : "TILE_COLUMNS"};
    const bool are_rows_outer = matrix_elements_ <= kCachedElements;
    const Side& outer = are_rows_outer ? rows : columns;
    const Side& inner = are_rows_outer ? columns : rows;

    const auto for_each_tile = [&](const Side& side, const auto& visit) {
      if (side.extent == 1) return visit("0, 1");
      const std::string rest = absl::StrCat(side.extent, " % ", side.tile);
      code_.open("for (ptrdiff_t ", side.start, " = 0; ", side.start, " + ", side.tile, " <= ", side.extent, "; ",
                 side.start, " += ", side.tile, ")");
      visit(side.start + ", " + side.tile);
      code_.close();
      code_.open("if (", rest, " != 0)");
      visit(absl::StrCat(side.extent, " - ", rest, ", ", rest));
      code_.close();
    };
    for_each_tile(outer, [&](const std::string& first) {
      for_each_tile(inner, [&](const std::string& second) {
        code_.line(call, ", ", are_rows_outer ? first : second, ", ", are_rows_outer ? second : first, ");");
      });
    });
  }

  KernelFunction& function_;
  const Kernel& kernel_;
  Code& code_;
  /// The operand that is read in place, and the packed one.
  const View& a_;
  const View& b_;
  int column_axis_;
  int64_t columns_;
  Axes matrix_axes_;
  Axes row_axes_;
  Axes term_axes_;
  int64_t rows_ = 0;
  int64_t terms_ = 0;
  int64_t matrix_elements_ = 0;
};

}  // namespace

absl::StatusOr<bool> try_tiled_matmul(KernelFunction& function) {
  for (const View& input : std::span(function.kernel().inputs).first(2)) {
    if (widened(input.dtype) != DType::kF32) return false;
    if (is_narrow(input.dtype) && !function.location_of(input).weight) return false;
  }
  const std::optional<Packing> packing = choose_packing(function);
  if (!packing) return false;
  LZ_RETURN_IF_ERROR(MatmulWriter(function, *packing).write());
  return true;
}

}  // namespace lazuli::export_c
