// Matmul kernels: a block of rows times a packed panel of columns at a time, with the epilogue run on each finished
// block while it is in cache.
#include <algorithm>

#include "lazuli/backends/cpu/strip_machine.h"
#include "lazuli/device/host_memory.h"

namespace lazuli::cpu {
namespace {

constexpr int64_t kBlockRows = 264;
constexpr int64_t kBlockDepth = 256;
/// With no more rows than this, a panel is read too few times to repay packing.
constexpr int64_t kFewRows = 12;

/// Which input and which axis plays which part in left[rows, depth] · right[depth, columns].
struct Roles {
  int left = 0;
  int right = 1;
  int rows = kNoAxis;
  int columns = kNoAxis;
  int depth = kNoAxis;
};

/// Estimated cycles. Vectors run along the columns, so few columns waste lanes and strided ones are slow to move.
double cost_of(const Roles& roles, const Kernel& kernel, const Strides& strides, int64_t lanes) {
  const auto size = [&](int axis) { return static_cast<double>(typical_extent(kernel, axis)); };
  const auto vectors = static_cast<double>(divide_up(typical_extent(kernel, roles.columns), lanes));
  const auto moving = [&](int view, double cycles_if_strided) {
    return strides(view, roles.columns) == 1 ? vectors : cycles_if_strided * size(roles.columns);
  };
  const double packing = size(roles.depth) * moving(roles.right, strides(roles.right, roles.depth) == 1 ? 0.5 : 2);
  const double storing = size(roles.rows) * moving(static_cast<int>(kernel.inputs.size()), 4);
  return size(roles.rows) * size(roles.depth) * vectors / 2 + packing + storing;
}

Roles choose_roles(const Kernel& kernel, const Strides& strides, int64_t lanes) {
  Roles roles;
  for (int axis = 0; axis < kernel.rank(); ++axis) {
    int* role = nullptr;
    if (kernel.outputs[0].strides[axis] == 0) {
      role = &roles.depth;
    } else if (strides(0, axis) == 0 && (strides(1, axis) != 0 || roles.rows != kNoAxis)) {
      role = &roles.columns;
    } else if (strides(1, axis) == 0) {
      role = &roles.rows;
    }
    if (role != nullptr && typical_extent(kernel, axis) >= typical_extent(kernel, *role)) *role = axis;
  }
  const Roles turned = {.left = 1, .right = 0, .rows = roles.columns, .columns = roles.rows, .depth = roles.depth};
  return cost_of(turned, kernel, strides, lanes) < cost_of(roles, kernel, strides, lanes) ? turned : roles;
}

class MatmulRoutine final : public Routine {
 public:
  MatmulRoutine(const Kernel& kernel, const Primitives& simd)
      : simd_(simd),
        strides_(kernel),
        roles_(choose_roles(kernel, strides_, simd.lanes)),
        output_(static_cast<int>(kernel.inputs.size())),
        is_plain_(kernel.formula.size() == 1 && kernel.outputs.size() == 1 && strides_(output_, roles_.columns) == 1),
        epilogue_(kernel, simd, roles_.rows, roles_.columns) {
    for (const int axis : other_axes(kernel, {roles_.rows, roles_.columns, roles_.depth})) {
      (strides_(output_, axis) == 0 ? summed_axes_ : outer_axes_).push_back(axis);
    }
  }

  int64_t scratch_bytes() const override {
    return epilogue_.scratch_bytes() + (kBlockDepth + kBlockRows) * simd_.panel_columns * int64_t{sizeof(float)};
  }
  double cycles_per_point() const override { return 0.6 / static_cast<double>(simd_.lanes); }

  void run(const Call& call) const override {
    const int64_t rows = call.extents[roles_.rows];
    const int64_t columns = call.extents[roles_.columns];
    strides_.for_each_point(call, outer_axes_, [&] {
      for (int64_t row = 0; row < rows; row += kBlockRows) {
        for (int64_t column = 0; column < columns; column += simd_.panel_columns) {
          run_block(call,
                    {row, column, std::min(kBlockRows, rows - row), std::min(simd_.panel_columns, columns - column)});
        }
      }
    });
  }

 private:
  void run_block(const Call& call, Strip block) const {
    auto* const packed = reinterpret_cast<float*>(call.scratch + epilogue_.scratch_bytes());
    const int64_t width = round_up(block.columns, simd_.lanes);
    PanelProduct product = {.a_row_stride = strides_(roles_.left, roles_.rows),
                            .a_depth_stride = strides_(roles_.left, roles_.depth),
                            .c = packed + kBlockDepth * simd_.panel_columns,
                            .c_row_stride = width,
                            .rows = block.rows,
                            .columns = width};
    const bool into_output = is_plain_ && width == block.columns;
    if (into_output) {
      const Block output = epilogue_.block_of(call, output_, block);
      product.c = output.data;
      product.c_row_stride = output.row_stride;
      product.accumulate = call.cursors[output_].accumulate;
    }

    const int64_t depth = call.extents[roles_.depth];
    const int64_t depth_blocks = divide_up(depth, kBlockDepth);
    strides_.for_each_point(call, summed_axes_, [&] {
      for (int64_t i = 0; i < depth_blocks; ++i) {
        const int64_t start = depth * i / depth_blocks;
        product.depth = depth * (i + 1) / depth_blocks - start;
        product.a = epilogue_.block_of(call, roles_.left, block).data + start * product.a_depth_stride;
        choose_panel(call, block, start, packed, product);
        simd_.multiply_panel(product);
        product.accumulate = true;
      }
    });
    if (!product.accumulate) {  // The sum is over an empty batch, so this writes zeros.
      product.depth = 0;
      product.a_row_stride = 0;
      simd_.multiply_panel(product);
    }

    if (into_output) return;
    block.product = product.c;
    block.product_row_stride = width;
    epilogue_.run_area(call, block);
  }

  /// Points `product` at the right-hand panel from depth `start`, in place or in a packed copy.
  void choose_panel(const Call& call, const Strip& block, int64_t start, float* packed, PanelProduct& product) const {
    const Block right = epilogue_.block_of(call, roles_.right, block);
    product.b_depth_stride = strides_(roles_.right, roles_.depth);
    product.b = right.data + start * product.b_depth_stride;
    const bool whole_vectors = right.column_stride == 1 && block.columns == product.columns;
    if (whole_vectors && (block.rows <= kFewRows || product.b_depth_stride <= simd_.panel_columns)) return;
    simd_.pack_panel(packed, product.b, product.b_depth_stride, right.column_stride, product.depth, block.columns);
    product.b = packed;
    product.b_depth_stride = product.columns;
  }

  const Primitives& simd_;
  Strides strides_;
  Roles roles_;
  int output_;
  /// Whether the micro-kernel can write the output itself.
  bool is_plain_;
  StripMachine epilogue_;
  std::vector<int> outer_axes_;
  std::vector<int> summed_axes_;
};

}  // namespace

std::unique_ptr<Routine> make_matmul_routine(const Kernel& kernel, const Primitives& simd) {
  return std::make_unique<MatmulRoutine>(kernel, simd);
}

}  // namespace lazuli::cpu
