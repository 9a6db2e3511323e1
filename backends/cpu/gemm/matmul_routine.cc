// Matmul kernels, in blocks of the right matrix that fit the second-level cache. The epilogue runs on each group of
// finished rows while it is in the first. The left matrix is read in place through lists of offsets, so a convolution's
// windows are never copied.
#include <algorithm>
#include <optional>
#include <ranges>

#include "lazuli/backends/cpu/elementwise/interpreter.h"
#include "lazuli/backends/cpu/gemm/matmul_addend.h"
#include "lazuli/backends/cpu/gemm/matmul_roles.h"
#include "lazuli/backends/cpu/gemm/right_matrix.h"
#include "lazuli/base/host_memory.h"

namespace lazuli::cpu {
namespace {

/// Row counts are multiples of this, and so of the micro-kernel's.
constexpr int64_t kRowUnit = 24;
constexpr int64_t kBlockRows = 11 * kRowUnit;
/// Of the right matrix at a time.
constexpr int64_t kBlockElements = 128 * kBlockDepth;
constexpr int64_t kMaxBlockColumns = 256;
constexpr int64_t kEpilogueElements = 3072;

template <typename T>
class MatmulRoutine final : public Routine {
 public:
  MatmulRoutine(const Kernel& kernel, const Primitives& simd, const ProductPrimitives<T>& products)
      : kernel_(kernel),
        products_(products),
        strides_(kernel),
        roles_(choose_roles(kernel, products.lanes)),
        right_(kernel, roles_, products),
        output_(static_cast<int>(kernel.inputs.size())),
        addend_(find_addend(kernel, roles_, products.lanes)),
        is_plain_(kernel.results.size() == 1 && kernel.results[0] == addend_.value &&
                  strides_(output_, roles_.columns) == 1) {
    if (std::same_as<T, float>) epilogue_.emplace(kernel, simd, roles_.rows.back(), roles_.columns, addend_.value);
    for (const int axis : other_axes(kernel, {roles_.columns})) {
      if (strides_(output_, axis) != 0 && std::ranges::count(roles_.rows, axis) == 0) outer_axes_.push_back(axis);
    }
  }

  int64_t scratch_bytes() const override {
    return epilogue_bytes() + (kBlockElements + kBlockRows * kMaxBlockColumns) * sizeof(T) +
           (kBlockDepth + kBlockRows) * sizeof(int64_t);
  }
  double cycles_per_point() const override { return 0.6 / static_cast<double>(products_.lanes); }
  /// A few rows take as long as this many, since the time goes into moving the right matrix.
  int64_t least_points() const override {
    int64_t points = 8 * typical_extent(kernel_, roles_.columns, 1);
    for (const int axis : roles_.depth) points *= typical_extent(kernel_, axis, 1);
    return points;
  }

  std::optional<Grain> grain(int axis) const override {
    if (axis == roles_.columns) return Grain{std::max(products_.panel_columns, kMaxLanes)};
    int64_t inner_rows = 1;
    for (const int row_axis : std::views::reverse(roles_.rows)) {
      if (row_axis == axis) return Grain{.least = divide_up(2 * kRowUnit, inner_rows)};
      inner_rows *= typical_extent(kernel_, row_axis);
    }
    return std::nullopt;
  }

  std::optional<Packing> packing(int64_t /*batch*/) const override { return right_.packing(); }
  void pack(const Call& call, std::byte* copy, int64_t first, int64_t count) const override {
    right_.pack_panels(call, reinterpret_cast<T*>(copy), first, count);
  }

  void run(const Call& call) const override {
    const int64_t rows = call.count_points(roles_.rows);
    const int64_t columns = call.extents[roles_.columns];
    const bool is_shallow = call.count_points(roles_.depth) * kMaxBlockColumns <= kBlockElements;
    const int64_t block_columns = is_shallow ? kMaxBlockColumns : kBlockElements / kBlockDepth;
    strides_.for_each_point(call, outer_axes_, [&] {
      for (int64_t row = 0; row < rows; row += kBlockRows) {
        const int64_t count = std::min(kBlockRows, rows - row);
        list_left_offsets(call, roles_.rows, row, count, scratch_of(call).row_offsets);
        for (int64_t column = 0; column < columns; column += block_columns) {
          run_block(call, {row, column, count, std::min(block_columns, columns - column)});
        }
      }
    });
  }

 private:
  struct Scratch {
    T* right;
    T* product;
    int64_t* row_offsets;
    int64_t* depth_offsets;
  };

  int64_t epilogue_bytes() const { return epilogue_ ? epilogue_->scratch_bytes() : 0; }

  Scratch scratch_of(const Call& call) const {
    T* const right = reinterpret_cast<T*>(call.scratch + epilogue_bytes());
    T* const product = right + kBlockElements;
    auto* const offsets = reinterpret_cast<int64_t*>(product + kBlockRows * kMaxBlockColumns);
    return {right, product, offsets, offsets + kBlockRows};
  }

  T* element_of(const Call& call, int view, int64_t row, int64_t column) const {
    return call.cursors[view].as<T>() + strides_.offset_at(call, view, roles_.rows, row) +
           column * strides_(view, roles_.columns);
  }

  /// How many rows from `row` on are evenly spaced in the outputs and the epilogue's inputs.
  int64_t even_run(const Call& call, int64_t row) const {
    int64_t run = 1;
    for (const int axis : roles_.rows | std::views::reverse | std::views::take(roles_.even_row_axes)) {
      run *= call.extents[axis];
      // Where a worker's share has cut an axis, those outside it no longer continue it.
      if (axis != kNoAxis && call.extents[axis] != kernel_.extents[axis]) break;
    }
    return run - row % run;
  }

  void list_left_offsets(const Call& call, std::span<const int> axes, int64_t first, int64_t count,
                         int64_t* out) const {
    const int64_t extent = call.extents[axes.back()];
    const int64_t stride = strides_(roles_.left, axes.back());
    for (int64_t done = 0, run = extent - first % extent; done < count; done += run, run = extent) {
      const int64_t start = strides_.offset_at(call, roles_.left, axes, first + done);
      for (int64_t i = 0, end = std::min(run, count - done); i < end; ++i) out[done + i] = start + i * stride;
    }
  }

  /// Whether the block's left rows are neighbours, and read often enough to repay a copy.
  bool copies_left(const Scratch& scratch, const Strip& block) const {
    if (strides_(roles_.left, roles_.rows.back()) != 1 || block.columns <= 2 * products_.panel_columns) return false;
    const std::span<const int64_t> offsets(scratch.row_offsets, block.rows);
    return std::ranges::adjacent_find(offsets, [](int64_t a, int64_t b) { return b != a + 1; }) == offsets.end();
  }

  void run_block(const Call& call, const Strip& block) const {
    const Scratch scratch = scratch_of(call);
    const int64_t width = round_up(block.columns, products_.lanes);
    const bool into_output = is_plain_ && width == block.columns && even_run(call, block.row) >= block.rows;
    BlockProduct<T> product = {.a = call.cursors[roles_.left].as<T>(),
                               .a_rows = scratch.row_offsets,
                               .a_depths = scratch.depth_offsets,
                               .a_is_transposed = copies_left(scratch, block),
                               .c = into_output ? element_of(call, output_, block.row, block.column) : scratch.product,
                               .c_row_stride = into_output ? strides_(output_, roles_.rows.back()) : width,
                               .rows = block.rows,
                               .columns = width};
    if (const int view = into_output && call.cursors[output_].accumulate ? output_ : addend_.view; view != kNoValue) {
      product.addend = element_of(call, view, block.row, block.column);
      product.addend_row_stride = strides_(view, roles_.rows.back());
    }

    // A sum over an empty batch takes one pass too, which writes zeros.
    const int64_t depth = call.count_points(roles_.depth);
    const int64_t passes = std::max<int64_t>(1, divide_up(depth, kBlockDepth));
    for (int64_t pass = 0; pass < passes; ++pass) {
      const int64_t start = depth * pass / passes;
      product.depth = depth * (pass + 1) / passes - start;
      if (depth > 0) {
        list_left_offsets(call, roles_.depth, start, product.depth, scratch.depth_offsets);
        right_.choose_block(call, start, block.column, block.columns, scratch.right, product);
      }
      into_output || pass + 1 < passes ? products_.multiply(product) : multiply_and_finish(call, block, product);
      product.addend = product.c;
      product.addend_row_stride = product.c_row_stride;
    }
  }

  /// Takes one group of rows after another through the start of the scratch memory to the outputs.
  void multiply_and_finish(const Call& call, const Strip& block, BlockProduct<T> product) const {
    const int64_t group = round_up(kEpilogueElements / product.columns, kRowUnit);
    for (int64_t row = 0; row < block.rows; row += group) {
      product.rows = std::min(group, block.rows - row);
      products_.multiply(product);
      finish(call, {block.row + row, block.column, product.rows, block.columns}, product);
      product.a_rows += product.rows;
      if (product.addend != nullptr) product.addend += product.rows * product.addend_row_stride;
    }
  }

  void finish(const Call& call, const Strip& area, const BlockProduct<T>& product) const {
    if constexpr (std::same_as<T, float>) {
      for (int64_t done = 0, rows = 0; done < area.rows; done += rows) {
        rows = std::min(area.rows - done, even_run(call, area.row + done));
        strides_.move_epilogue(call, roles_.rows, area.row + done, 1);
        epilogue_->run_area(
            call, {0, area.column, rows, area.columns, product.c + done * product.c_row_stride, product.c_row_stride});
        strides_.move_epilogue(call, roles_.rows, area.row + done, -1);
      }
    } else {
      for (int64_t row = 0; row < area.rows; ++row) {
        for (int64_t column = 0; column < area.columns; ++column) {
          T& element = *element_of(call, output_, area.row + row, area.column + column);
          element = product.c[row * product.c_row_stride + column] + (call.cursors[output_].accumulate ? element : 0);
        }
      }
    }
  }

  const Kernel& kernel_;
  const ProductPrimitives<T>& products_;
  Strides strides_;
  MatmulRoles roles_;
  RightMatrix<T> right_;
  int output_;
  Addend addend_;
  /// Whether the micro-kernel can write the output itself.
  bool is_plain_;
  /// Only f32 has one.
  std::optional<VectorInterpreter> epilogue_;
  /// The axes with no part in the product.
  std::vector<int> outer_axes_;
};

}  // namespace

std::unique_ptr<Routine> make_matmul_routine(const Kernel& kernel, const Primitives& simd) {
  if (kernel.uses(DType::kF64)) return std::make_unique<MatmulRoutine<double>>(kernel, simd, simd.f64_products);
  return std::make_unique<MatmulRoutine<float>>(kernel, simd, simd.f32_products);
}

}  // namespace lazuli::cpu
