// Matmul kernels, as a blocked GEMM in the manner of GotoBLAS. matmul_roles.h says which axes are rows, columns and
// depth. The loops are:
//
//     for each block of rows                 list where each row starts in the left matrix
//       for each block of columns
//         for each block of depth            list those offsets too, and pack a block of the right matrix, which then
//                                            stays in the second-level cache
//           run the micro-kernel             simd/matmul.cc
//
// There are two differences from a BLAS. The left matrix is not packed but read in place, through the two lists of
// offsets, so the overlapping windows of a convolution are never copied. And the last block of depth goes a few rows at
// a time, so that the epilogue gets each group of finished rows while it is still in the first-level cache.
//
// If many elements of the left matrix are 0, another micro-kernel skips them. See zero_skipping.h.
#include "lazuli/backends/cpu/gemm/matmul_routine.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <optional>
#include <ranges>

#include "lazuli/backends/cpu/elementwise/interpreter.h"
#include "lazuli/backends/cpu/gemm/fused_bias.h"
#include "lazuli/backends/cpu/gemm/matmul_roles.h"
#include "lazuli/backends/cpu/gemm/right_matrix.h"
#include "lazuli/backends/cpu/gemm/zero_skipping.h"
#include "lazuli/base/host_memory.h"
#include "lazuli/device/kernel/convolution.h"

namespace lazuli::cpu {
namespace {

/// Counts of rows are multiples of this, and so of the 6 or 8 rows that the micro-kernel takes at a time.
constexpr int64_t kRowUnit = 24;
constexpr int64_t kBlockRows = 11 * kRowUnit;
/// A block has this many columns, or if it has little depth kMaxBlockColumns.
constexpr int64_t kDeepBlockColumns = 128;
constexpr int64_t kMaxBlockColumns = 256;
constexpr int64_t kWideBlockColumns = 2048;
static_assert(kRowUnit * kWideBlockColumns <= kBlockRows * kMaxBlockColumns);
/// The size of a block of the right matrix, in lanes.
constexpr int64_t kBlockElements = kDeepBlockColumns * kBlockDepth;
constexpr int64_t kZeroSkippingElements = kZeroSkippingRows * kZeroSkippingColumns;
static_assert(2 * kZeroSkippingElements <= kBlockRows * kMaxBlockColumns);
/// The size of a group of rows that goes to the epilogue.
constexpr int64_t kEpilogueElements = 3072;

/// The offsets of a block of depth whose steps are adjacent in the left matrix, as most are.
constexpr auto kAdjacentOffsets = [] {
  std::array<int64_t, kBlockDepth * kMaxDepthUnit> offsets{};
  std::iota(offsets.begin(), offsets.end(), 0);
  return offsets;
}();

template <typename T>
class MatmulRoutine final : public Routine {
 public:
  MatmulRoutine(const Kernel& kernel, const Primitives& simd, const GemmPrimitives<T>& gemm, MatmulRoles roles)
      : kernel_(kernel),
        gemm_(gemm),
        strides_(kernel),
        roles_(std::move(roles)),
        right_(kernel, roles_, gemm),
        output_(static_cast<int>(kernel.inputs.size())),
        bias_(find_fused_bias(kernel, roles_)),
        can_skip_epilogue_(kernel.results.size() == 1 && kernel.results[0] == bias_.value &&
                           strides_(output_, roles_.columns) == 1),
        has_transposed_output_(kernel.reduces_batch() && roles_.rows.size() == 1 &&
                               strides_(output_, roles_.rows[0]) == 1),
        can_skip_zeros_(gemm.multiply_skipping_zeros != nullptr && can_skip_zeros(kernel, roles_, gemm.lanes)) {
    if (std::same_as<T, float>) epilogue_.emplace(kernel, simd, roles_.rows.back(), roles_.columns, bias_.value);
    for (const int axis : other_axes(kernel, {roles_.columns})) {
      if (strides_(output_, axis) != 0 && std::ranges::count(roles_.rows, axis) == 0) outer_axes_.push_back(axis);
    }
  }

  int64_t scratch_bytes() const override {
    return epilogue_bytes() + (right_elements() + kBlockRows * kMaxBlockColumns) * sizeof(T) +
           (kBlockDepth * gemm_.depth_unit + kBlockRows) * sizeof(int64_t);
  }
  double cycles_per_point() const override { return 0.6 / static_cast<double>(gemm_.lanes * gemm_.depth_unit); }

  /// With fewer rows than this, the time goes into reading the right matrix, from a cache or else from main memory.
  int64_t least_points() const override {
    int64_t elements = typical_extent(kernel_, roles_.columns, /*batch=*/1);
    for (const int axis : roles_.depth) elements *= typical_extent(kernel_, axis, /*batch=*/1);
    return (right_.is_streamed() ? 32 : 8) * elements;
  }

  /// Columns are cut between panels. Rows are cut so that each share has enough to repay reading the right matrix.
  std::optional<Grain> grain(int axis) const override {
    if (axis == roles_.columns) return Grain{std::max(gemm_.panel_columns, kMaxLanes)};

    int64_t rows_per_step = 1;
    for (const int row_axis : std::views::reverse(roles_.rows)) {
      if (row_axis == axis) return Grain{.least = divide_up(kRowUnit, rows_per_step)};
      rows_per_step *= typical_extent(kernel_, row_axis);
    }
    return std::nullopt;
  }

  std::optional<Packing> packing(int64_t /*batch*/) const override { return right_.packing(); }
  void pack(const Call& call, std::byte* copy, int64_t first, int64_t count) const override {
    right_.pack_panels(call, copy, first, count);
  }

  bool skips_zeros(const Call& call) const {
    return can_skip_zeros_ && should_skip_zeros(call, strides_, roles_, gemm_.lanes);
  }

  void run(const Call& call) const override {
    const bool is_sparse = skips_zeros(call);
    if (!is_sparse && is_stack_of_blocks(call)) return run_stack_of_blocks(call);
    strides_.for_each_point(call, outer_axes_, [&] { is_sparse ? run_sparse(call) : run_dense(call); });
  }

 private:
  /// What follows the epilogue's part of the scratch memory.
  struct Scratch {
    /// A packed block of the right matrix.
    T* right;
    /// A block of sums, on their way to the epilogue. If zeros are skipped, the micro-kernel's own memory follows it.
    T* sums;
    /// Offsets into the left matrix, for the current blocks of rows and of depth.
    int64_t* row_offsets;
    int64_t* depth_offsets;
  };

  int64_t epilogue_bytes() const { return epilogue_ ? epilogue_->scratch_bytes() : 0; }

  int64_t right_elements() const { return can_skip_zeros_ ? kZeroSkippingColumns * kBlockDepth : kBlockElements; }

  Scratch scratch_of(const Call& call) const {
    T* const right = reinterpret_cast<T*>(call.scratch + epilogue_bytes());
    T* const sums = right + right_elements();
    auto* const offsets = reinterpret_cast<int64_t*>(sums + kBlockRows * kMaxBlockColumns);
    return {right, sums, offsets, offsets + kBlockRows};
  }

  T* element_of(const Call& call, int view, int64_t row, int64_t column) const {
    return call.cursors[view].as<T>() + strides_.offset_at(call, view, roles_.rows, row) +
           column * strides_(view, roles_.columns);
  }

  /// How many rows from `row` on are evenly spaced in the outputs and the epilogue's inputs.
  int64_t count_even_rows(const Call& call, int64_t row) const {
    int64_t period = 1;
    for (const int axis : roles_.rows | std::views::reverse | std::views::take(roles_.even_row_axes)) {
      period *= call.extents[axis];
      // If a worker's share has cut this axis short, there is a gap before each step of the next one.
      if (axis != kNoAxis && call.extents[axis] != kernel_.extents[axis]) break;
    }
    return row < period ? period - row : period - row % period;
  }

  /// Writes the offsets in the left matrix of `count` points along `axes`, from point number `first` on.
  void list_left_offsets(const Call& call, std::span<const int> axes, int64_t first, int64_t count,
                         int64_t* offsets) const {
    const int64_t inner_extent = call.extents[axes.back()];
    const int64_t inner_stride = strides_(roles_.left, axes.back());

    // offset_at() divides, so it is used only for the start of each line along the innermost axis.
    int64_t rest_of_line = inner_extent - (first < inner_extent ? first : first % inner_extent);
    for (int64_t done = 0; done < count;) {
      const int64_t start = strides_.offset_at(call, roles_.left, axes, first + done);
      const int64_t length = std::min(rest_of_line, count - done);
#pragma GCC unroll 4
      for (int64_t i = 0; i < length; ++i) offsets[done + i] = start + i * inner_stride;
      done += length;
      rest_of_line = inner_extent;
    }
  }

  /// Whether the block's left matrix is transposed, with its rows next to each other in memory, and is read for enough
  /// panels to repay copying it.
  bool should_copy_left(const Scratch& scratch, const Rectangle& block) const {
    // Pairs have to be copied in any case.
    const bool is_repaid = block.columns > 2 * gemm_.panel_columns || gemm_.depth_unit > 1;
    if (strides_(roles_.left, roles_.rows.back()) != 1 || !is_repaid) return false;
    const std::span<const int64_t> offsets(scratch.row_offsets, block.rows);
    const auto has_gap = [](int64_t offset, int64_t next) { return next != offset + 1; };
    return std::ranges::adjacent_find(offsets, has_gap) == offsets.end();
  }

  void run_dense(const Call& call) const {
    const int64_t rows = call.count_points(roles_.rows);
    const int64_t columns = call.extents[roles_.columns];
    const int64_t depth = call.count_points(roles_.depth);
    int64_t max_rows = kBlockRows;
    const bool is_shallow = depth * kMaxBlockColumns <= kBlockElements * gemm_.depth_unit;
    int64_t max_columns = is_shallow ? kMaxBlockColumns : kDeepBlockColumns;
    int64_t max_depth = kBlockDepth * gemm_.depth_unit;
    if (is_bound_by_memory(call, rows, depth)) {
      max_rows = kRowUnit;
      max_columns = kWideBlockColumns;
      max_depth = kBlockElements / kWideBlockColumns;
    }

    for (int64_t row = 0; row < rows; row += max_rows) {
      const int64_t block_rows = std::min(max_rows, rows - row);
      list_left_offsets(call, roles_.rows, row, block_rows, scratch_of(call).row_offsets);
      for (int64_t column = 0; column < columns; column += max_columns) {
        const Rectangle block = {row, column, block_rows, std::min(max_columns, columns - column)};
        run_block<false>(call, block, BlockPacking::kIfRepaid, max_depth);
      }
    }
  }

  /// Whether the time goes into one pass over a large matrix: the right one if there are few rows, or the output if
  /// there is little depth. Wide blocks then go through that in the order of its memory.
  bool is_bound_by_memory(const Call& call, int64_t rows, int64_t depth) const {
    constexpr int64_t kFew = 8;
    constexpr int64_t kLargeElements = 1 << 17;
    const bool reads_in_place = call.packed == nullptr && rows <= kFew && strides_(roles_.right, roles_.columns) == 1;
    const int64_t lines = reads_in_place ? depth : depth <= kFew && call.packed == nullptr ? rows : 0;
    return gemm_.depth_unit == 1 && lines * call.extents[roles_.columns] >= kLargeElements;
  }

  /// These blocks have fewer rows, so the rows are the inner loop, and share the packed block if there is only one.
  void run_sparse(const Call& call) const {
    const int64_t rows = call.count_points(roles_.rows);
    const int64_t columns = call.extents[roles_.columns];
    const int64_t block_rows = round_up(divide_up(rows, divide_up(rows, kZeroSkippingRows)), gemm_.lanes);
    const int64_t block_columns =
        round_up(divide_up(columns, divide_up(columns, kZeroSkippingColumns)), gemm_.panel_columns);
    const bool is_shallow = call.count_points(roles_.depth) <= kBlockDepth;

    for (int64_t column = 0; column < columns; column += block_columns) {
      for (int64_t row = 0; row < rows; row += block_rows) {
        const Rectangle block = {row, column, std::min(block_rows, rows - row),
                                 std::min(block_columns, columns - column)};
        list_left_offsets(call, roles_.rows, row, block.rows, scratch_of(call).row_offsets);
        run_block<true>(call, block, is_shallow && row > 0 ? BlockPacking::kDoneByLastCall : BlockPacking::kAlways);
      }
    }
  }

  /// Whether the call is many products, each of which is one block that the micro-kernel writes to the output.
  bool is_stack_of_blocks(const Call& call) const {
    if (outer_axes_.empty() || !can_skip_epilogue_ || bias_.view != kNoValue) return false;
    const int64_t rows = call.count_points(roles_.rows);
    const int64_t columns = call.extents[roles_.columns];
    const int64_t depth = call.count_points(roles_.depth);
    return rows * columns * depth > 0 && rows <= kBlockRows && columns <= kDeepBlockColumns && depth <= kBlockDepth &&
           count_even_rows(call, 0) >= rows;
  }

  /// Such products differ only in where they start. Describing a small one takes as long as computing it.
  void run_stack_of_blocks(const Call& call) const {
    const Scratch scratch = scratch_of(call);
    const Rectangle block = {0, 0, call.count_points(roles_.rows), call.extents[roles_.columns]};
    list_left_offsets(call, roles_.rows, 0, block.rows, scratch.row_offsets);
    GemmBlock<T> operands = describe_block<false>(call, block);
    operands.depth = call.count_points(roles_.depth);
    if (!has_adjacent_depth()) list_left_offsets(call, roles_.depth, 0, operands.depth, scratch.depth_offsets);

    strides_.for_each_point(call, outer_axes_, [&] {
      operands.a = left_at(call, block, 0);
      operands.c = call.cursors[output_].as<T>();
      if (operands.addend != nullptr) operands.addend = operands.c;
      right_.choose_block(call, 0, 0, block.columns, scratch.right, BlockPacking::kIfRepaid, operands);
      gemm_.multiply(operands);
    });
  }

  bool has_adjacent_depth() const { return roles_.depth.size() == 1 && strides_(roles_.left, roles_.depth[0]) == 1; }

  /// Only in a depthwise convolution does the left matrix move along the columns.
  const void* left_at(const Call& call, const Rectangle& block, int64_t offset) const {
    return call.cursors[roles_.left].bytes(kernel_.inputs[roles_.left].dtype,
                                           offset + block.column * strides_(roles_.left, roles_.columns));
  }

  /// The micro-kernel's operands, apart from the depth and the right matrix. The block's rows have to be listed.
  template <bool kSkipsZeros>
  GemmBlock<T> describe_block(const Call& call, const Rectangle& block) const {
    const Scratch scratch = scratch_of(call);
    const int64_t padded_columns = (block.columns + gemm_.lanes - 1) & -gemm_.lanes;
    GemmBlock<T> operands = {.a = left_at(call, block, 0),
                             .a_rows = scratch.row_offsets,
                             .a_depths = has_adjacent_depth() ? kAdjacentOffsets.data() : scratch.depth_offsets,
                             .a_is_transposed = should_copy_left(scratch, block),
                             .c = scratch.sums,
                             .c_row_stride = padded_columns,
                             .rows = block.rows,
                             .columns = padded_columns};

    // The micro-kernel writes to evenly spaced rows. If the output is like that, it can write there.
    operands.c_is_transposed = kSkipsZeros && has_transposed_output_;
    const int line_axis = operands.c_is_transposed ? roles_.columns : roles_.rows.back();
    const bool writes_output =
        operands.c_is_transposed || (can_skip_epilogue_ && count_even_rows(call, block.row) >= block.rows);
    if (writes_output) {
      operands.c = element_of(call, output_, block.row, block.column);
      operands.c_row_stride = strides_(output_, line_axis);
    }

    const int addend_view = writes_output && call.cursors[output_].accumulate ? output_ : bias_.view;
    if (addend_view != kNoValue) {
      operands.addend = element_of(call, addend_view, block.row, block.column);
      operands.addend_row_stride = strides_(addend_view, line_axis);
    }

    if (writes_output || addend_view != kNoValue) operands.missing_columns = padded_columns - block.columns;
    return operands;
  }

  /// Computes one block of the output, over the whole depth.
  template <bool kSkipsZeros>
  void run_block(const Call& call, const Rectangle& block, BlockPacking packing,
                 int64_t max_depth = kBlockDepth) const {
    const Scratch scratch = scratch_of(call);
    GemmBlock<T> operands = describe_block<kSkipsZeros>(call, block);
    const bool writes_output = operands.c != scratch.sums;

    // The depth is cut into blocks of nearly equal size. A sum over an empty batch takes one too, which writes zeros.
    const int64_t depth = call.count_points(roles_.depth);
    const int64_t depth_blocks = depth <= max_depth ? 1 : divide_up(depth, max_depth);
    const int64_t unit = gemm_.depth_unit;
    for (int64_t i = 0, start = 0; i < depth_blocks; ++i, start += operands.depth) {
      const int64_t end = i + 1 == depth_blocks ? depth : divide_up(depth, unit) * (i + 1) / depth_blocks * unit;
      operands.depth = end - start;
      if (depth > 0) {
        if (has_adjacent_depth()) {
          operands.a = left_at(call, block, start);
        } else {
          list_left_offsets(call, roles_.depth, start, operands.depth, scratch.depth_offsets);
        }
        right_.choose_block(call, start, block.column, block.columns, scratch.right, packing, operands);
      }

      const bool is_due_for_epilogue = !writes_output && i + 1 == depth_blocks;
      if constexpr (kSkipsZeros) {
        gemm_.multiply_skipping_zeros(operands, scratch.sums + kZeroSkippingElements);
        if (is_due_for_epilogue) run_epilogue(call, block, operands.c, operands.c_row_stride);
      } else if (!is_due_for_epilogue) {
        gemm_.multiply(operands);
      } else {
        multiply_with_epilogue(call, block, operands);
      }

      // The next block of depth adds to these sums.
      operands.addend = operands.c;
      operands.addend_row_stride = operands.c_row_stride;
    }
  }

  /// Runs the last block of depth a group of rows at a time, each followed by its epilogue. Every group's sums go to
  /// the same place, the start of `operands.c`, which so stays in the first-level cache. It uses `operands` up.
  void multiply_with_epilogue(const Call& call, const Rectangle& block, GemmBlock<T>& operands) const {
    const int64_t group_rows =
        block.rows <= kRowUnit ? kRowUnit : round_up(kEpilogueElements / operands.columns, kRowUnit);
    for (int64_t row = 0; row < block.rows; row += group_rows) {
      operands.rows = std::min(group_rows, block.rows - row);
      gemm_.multiply(operands);
      run_epilogue(call, {block.row + row, block.column, operands.rows, block.columns}, operands.c,
                   operands.c_row_stride);

      operands.a_rows += operands.rows;
      if (operands.upcoming != nullptr) operands.upcoming += operands.rows * operands.upcoming_bytes_per_row;
      if (operands.addend != nullptr) operands.addend += operands.rows * operands.addend_row_stride;
    }
  }

  /// Takes the finished `sums` of `area` to the outputs.
  void run_epilogue(const Call& call, const Rectangle& area, T* sums, int64_t sums_row_stride) const {
    if constexpr (std::same_as<T, float>) {
      // The interpreter knows only one row axis, so it gets one run of evenly spaced rows at a time.
      for (int64_t done = 0; done < area.rows;) {
        const int64_t first_row = area.row + done;
        const int64_t rows = std::min(area.rows - done, count_even_rows(call, first_row));
        strides_.move_epilogue(call, roles_.rows, first_row, 1);
        epilogue_->run_area(call, {0, area.column, rows, area.columns, sums + done * sums_row_stride, sums_row_stride});
        strides_.move_epilogue(call, roles_.rows, first_row, -1);
        done += rows;
      }
    } else {
      // No formula is fused into a matmul of doubles, so the sums are only stored.
      const bool accumulates = call.cursors[output_].accumulate;
      for (int64_t row = 0; row < area.rows; ++row) {
        for (int64_t column = 0; column < area.columns; ++column) {
          T& element = *element_of(call, output_, area.row + row, area.column + column);
          element = sums[row * sums_row_stride + column] + (accumulates ? element : 0);
        }
      }
    }
  }

  const Kernel& kernel_;
  const GemmPrimitives<T>& gemm_;
  Strides strides_;
  MatmulRoles roles_;
  RightMatrix<T> right_;
  /// The first output's number among the views.
  int output_;
  FusedBias bias_;
  /// Whether the micro-kernel computes the whole formula, and the one output is contiguous along the columns.
  bool can_skip_epilogue_;
  /// Whether it is contiguous along the rows instead, and has no epilogue.
  bool has_transposed_output_;
  bool can_skip_zeros_;
  /// There is one only if T is float.
  std::optional<VectorInterpreter> epilogue_;
  /// The axes that are neither rows, columns nor depth.
  std::vector<int> outer_axes_;
};

/// A weight's gradient is the product of the layer's input and its output's gradient. Either may be the one with zeros,
/// which has to be the left matrix.
class WeightGradientRoutine final : public Routine {
 public:
  WeightGradientRoutine(const Kernel& kernel, const Primitives& simd, const MatmulRoles& roles)
      : usual_(kernel, simd, simd.f32_gemm, roles), swapped_(kernel, simd, simd.f32_gemm, swap_roles(kernel, roles)) {}

  int64_t scratch_bytes() const override { return std::max(usual_.scratch_bytes(), swapped_.scratch_bytes()); }
  double cycles_per_point() const override { return usual_.cycles_per_point(); }
  int64_t least_points() const override { return usual_.least_points(); }
  std::optional<Grain> grain(int axis) const override { return usual_.grain(axis); }

  void run(const Call& call) const override {
    (swapped_.skips_zeros(call) && !usual_.skips_zeros(call) ? swapped_ : usual_).run(call);
  }

 private:
  MatmulRoutine<float> usual_;
  MatmulRoutine<float> swapped_;
};

const GemmPrimitives<float>& gemm_for(const Kernel& kernel, const Primitives& simd) {
  const DType first = kernel.inputs[0].dtype;
  const DType second = kernel.inputs[1].dtype;
  if (first == DType::kU8) return simd.vnni_byte_gemm.multiply != nullptr ? simd.vnni_byte_gemm : simd.byte_gemm;
  if (first == second) return first == DType::kF32 ? simd.f32_gemm : simd.bf16_gemm;
  return first == DType::kF16 || second == DType::kF16 ? simd.f16_weights_gemm : simd.bf16_weights_gemm;
}

}  // namespace

std::unique_ptr<Routine> make_matmul_routine(const Kernel& kernel, const Primitives& simd,
                                             std::optional<int> steady_input) {
  if (lane_type_of(kernel) == LaneType::kDouble) {
    return std::make_unique<MatmulRoutine<double>>(kernel, simd, simd.f64_gemm,
                                                   choose_roles(kernel, simd.f64_gemm.lanes, steady_input));
  }

  const GemmPrimitives<float>& gemm = gemm_for(kernel, simd);
  MatmulRoles roles = choose_roles(kernel, simd.lanes, steady_input);
  if (gemm.multiply_skipping_zeros != nullptr && kernel.reduces_batch() && kernel.rank() == 3)
    return std::make_unique<WeightGradientRoutine>(kernel, simd, roles);
  return std::make_unique<MatmulRoutine<float>>(kernel, simd, gemm, std::move(roles));
}

std::unique_ptr<Routine> make_depthwise_routine(const Kernel& kernel, const Primitives& simd) {
  const MatmulRoles roles = roles_with_columns(kernel, ConvolutionAxes(*kernel.convolution).group);
  return std::make_unique<MatmulRoutine<float>>(kernel, simd, simd.depthwise_gemm, roles);
}

}  // namespace lazuli::cpu
