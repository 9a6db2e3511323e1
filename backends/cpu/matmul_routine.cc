// Matmul kernels: a block of rows times a packed panel of columns at a time, with the epilogue run on each finished
// block while it is in cache. The left matrix is read in place through lists of offsets, so a convolution's windows are
// never copied.
#include <algorithm>
#include <optional>
#include <ranges>

#include "lazuli/backends/cpu/matmul_roles.h"
#include "lazuli/backends/cpu/strip_machine.h"
#include "lazuli/device/host_memory.h"

namespace lazuli::cpu {
namespace {

constexpr int64_t kBlockRows = 264;
constexpr int64_t kBlockDepth = 256;
/// An epilogue waits for this many columns, since it is fastest on long rows.
constexpr int64_t kBlockColumns = 256;
/// With no more rows than this, a panel is read too few times to repay packing.
constexpr int64_t kFewRows = 12;

int64_t count_points(const Call& call, std::span<const int> axes) {
  int64_t count = 1;
  for (const int axis : axes) count *= call.extents[axis];
  return count;
}

template <typename T>
class MatmulRoutine final : public Routine {
 public:
  MatmulRoutine(const Kernel& kernel, const Primitives& simd, const PanelPrimitives<T>& panels)
      : kernel_(kernel),
        panels_(panels),
        strides_(kernel),
        roles_(choose_roles(kernel, panels.lanes)),
        output_(static_cast<int>(kernel.inputs.size())),
        is_plain_(kernel.formula.size() == 1 && kernel.outputs.size() == 1 && strides_(output_, roles_.columns) == 1) {
    if (std::same_as<T, float>) epilogue_.emplace(kernel, simd, roles_.rows.back(), roles_.columns);
    for (const int axis : other_axes(kernel, {roles_.columns})) {
      if (strides_(output_, axis) != 0 && std::ranges::count(roles_.rows, axis) == 0) outer_axes_.push_back(axis);
    }
    outer_axes_.insert(outer_axes_.end(), roles_.rows.begin(), roles_.rows.end());
  }

  int64_t scratch_bytes() const override {
    return epilogue_bytes() + (kBlockDepth * panels_.columns + kBlockRows * kBlockColumns) * sizeof(T) +
           (kBlockDepth + kBlockRows) * sizeof(int64_t);
  }
  double cycles_per_point() const override { return 0.6 / static_cast<double>(panels_.lanes); }

  void run(const Call& call) const override {
    // Where a worker's share has cut one of the row axes, those outside it no longer continue it.
    size_t joined = 1;
    const auto is_whole = [&](int axis) { return call.extents[axis] == kernel_.extents[axis]; };
    while (joined < roles_.rows.size() && is_whole(*(roles_.rows.end() - joined))) ++joined;
    const std::span<const int> row_axes = std::span(roles_.rows).last(joined);

    const int64_t rows = count_points(call, row_axes);
    const int64_t columns = call.extents[roles_.columns];
    strides_.for_each_point(call, std::span(outer_axes_).first(outer_axes_.size() - joined), [&] {
      for (int64_t row = 0; row < rows; row += kBlockRows) {
        const int64_t count = std::min(kBlockRows, rows - row);
        list_left_offsets(call, row_axes, row, count, scratch_of(call).row_offsets);
        for (int64_t column = 0; column < columns; column += kBlockColumns) {
          run_block(call, {row, column, count, std::min(kBlockColumns, columns - column)});
        }
      }
    });
  }

 private:
  struct Scratch {
    T* panel;
    T* product;
    int64_t* row_offsets;
    int64_t* depth_offsets;
  };

  int64_t epilogue_bytes() const { return epilogue_ ? epilogue_->scratch_bytes() : 0; }

  Scratch scratch_of(const Call& call) const {
    T* const panel = reinterpret_cast<T*>(call.scratch + epilogue_bytes());
    T* const product = panel + kBlockDepth * panels_.columns;
    auto* const offsets = reinterpret_cast<int64_t*>(product + kBlockRows * kBlockColumns);
    return {panel, product, offsets, offsets + kBlockRows};
  }

  /// How far `view` has moved at the point that `index` counts to along `axes`.
  int64_t offset_at(const Call& call, int view, std::span<const int> axes, int64_t index) const {
    int64_t offset = 0;
    for (const int axis : std::views::reverse(axes.subspan(1))) {
      offset += index % call.extents[axis] * strides_(view, axis);
      index /= call.extents[axis];
    }
    return offset + index * strides_(view, axes[0]);
  }

  void list_left_offsets(const Call& call, std::span<const int> axes, int64_t first, int64_t count,
                         int64_t* out) const {
    const int64_t extent = call.extents[axes.back()];
    const int64_t stride = strides_(roles_.left, axes.back());
    for (int64_t done = 0, run = extent - first % extent; done < count; done += run, run = extent) {
      const int64_t start = offset_at(call, roles_.left, axes, first + done);
      for (int64_t i = 0, end = std::min(run, count - done); i < end; ++i) out[done + i] = start + i * stride;
    }
  }

  void run_block(const Call& call, const Strip& block) const {
    const Scratch scratch = scratch_of(call);
    const int64_t width = round_up(block.columns, panels_.lanes);
    const bool into_output = is_plain_ && width == block.columns;
    T* const target = into_output ? output_at(call, block.row, block.column) : scratch.product;
    PanelProduct<T> product = {.a = call.cursors[roles_.left].as<T>(),
                               .a_rows = scratch.row_offsets,
                               .a_depths = scratch.depth_offsets,
                               .c_row_stride = into_output ? strides_(output_, roles_.rows.back()) : width,
                               .rows = block.rows,
                               .accumulate = into_output && call.cursors[output_].accumulate};

    // A sum over an empty batch takes one pass too, which writes zeros.
    const int64_t depth = count_points(call, roles_.depth);
    const int64_t passes = std::max<int64_t>(1, divide_up(depth, kBlockDepth));
    for (int64_t pass = 0; pass < passes; ++pass, product.accumulate = true) {
      const int64_t start = depth * pass / passes;
      product.depth = depth * (pass + 1) / passes - start;
      if (depth > 0) list_left_offsets(call, roles_.depth, start, product.depth, scratch.depth_offsets);
      for (int64_t column = 0; column < block.columns; column += panels_.columns) {
        const Strip panel = {block.row, block.column + column, block.rows,
                             std::min(panels_.columns, block.columns - column)};
        product.c = target + column;
        product.columns = round_up(panel.columns, panels_.lanes);
        if (depth > 0) choose_panel(call, panel, start, product);
        panels_.multiply(product);
      }
    }
    if (!into_output) finish_block(call, block, width);
  }

  T* output_at(const Call& call, int64_t row, int64_t column) const {
    return call.cursors[output_].as<T>() + row * strides_(output_, roles_.rows.back()) +
           column * strides_(output_, roles_.columns);
  }

  /// Takes a block from the scratch memory to the outputs.
  void finish_block(const Call& call, Strip block, int64_t width) const {
    T* const product = scratch_of(call).product;
    if constexpr (std::same_as<T, float>) {
      block.product = product;
      block.product_row_stride = width;
      epilogue_->run_area(call, block);
    } else {
      for (int64_t row = 0; row < block.rows; ++row) {
        for (int64_t column = 0; column < block.columns; ++column) {
          T& element = *output_at(call, block.row + row, block.column + column);
          element = product[row * width + column] + (call.cursors[output_].accumulate ? element : 0);
        }
      }
    }
  }

  /// Points `product` at the right-hand panel from depth `start`, in place or in a packed copy.
  void choose_panel(const Call& call, const Strip& block, int64_t start, PanelProduct<T>& product) const {
    const int64_t column_stride = strides_(roles_.right, roles_.columns);
    const int64_t depth_stride = strides_(roles_.right, roles_.depth.back());
    const auto right_at = [&](int64_t depth) {
      return call.cursors[roles_.right].as<T>() + block.column * column_stride +
             offset_at(call, roles_.right, roles_.depth, depth);
    };
    const int64_t even_depth = count_points(call, std::span(roles_.depth).last(roles_.even_depth_axes));
    int64_t run = even_depth - start % even_depth;
    const bool is_usable = run >= product.depth && column_stride == 1 && block.columns == product.columns;
    if (is_usable && (block.rows <= kFewRows || std::abs(depth_stride) <= panels_.columns)) {
      product.b = right_at(start);
      product.b_depth_stride = depth_stride;
      return;
    }
    T* const panel = scratch_of(call).panel;
    for (int64_t done = 0; done < product.depth; done += run, run = even_depth) {
      panels_.pack(panel + done * product.columns, right_at(start + done), depth_stride, column_stride,
                   std::min(run, product.depth - done), block.columns);
    }
    product.b = panel;
    product.b_depth_stride = product.columns;
  }

  const Kernel& kernel_;
  const PanelPrimitives<T>& panels_;
  Strides strides_;
  MatmulRoles roles_;
  int output_;
  /// Whether the micro-kernel can write the output itself.
  bool is_plain_;
  /// Only f32 has one.
  std::optional<StripMachine> epilogue_;
  /// The axes with no part in the product, and then the rows'.
  std::vector<int> outer_axes_;
};

}  // namespace

std::unique_ptr<Routine> make_matmul_routine(const Kernel& kernel, const Primitives& simd) {
  if (kernel.uses(DType::kF64)) return std::make_unique<MatmulRoutine<double>>(kernel, simd, simd.f64_panels);
  return std::make_unique<MatmulRoutine<float>>(kernel, simd, simd.f32_panels);
}

}  // namespace lazuli::cpu
