// Where a matmul kernel reads its right matrix from: in place, a packed block, or a packed copy of the whole.
#pragma once

#include <algorithm>
#include <optional>

#include "lazuli/backends/cpu/gemm/matmul_roles.h"
#include "lazuli/base/host_memory.h"

namespace lazuli::cpu {

template <typename T>
class RightMatrix {
 public:
  /// The arguments outlive it.
  RightMatrix(const Kernel& kernel, const MatmulRoles& roles, const ProductPrimitives<T>& products)
      : kernel_(kernel),
        roles_(roles),
        products_(products),
        strides_(kernel),
        column_stride_(strides_(roles.right, roles.columns)),
        depth_stride_(strides_(roles.right, roles.depth.back())) {}

  /// The whole can be packed if it is one matrix for all samples. A part is a panel.
  std::optional<Packing> packing() const {
    if (!kernel_.batched || kernel_.reduces_batch() || roles_.columns == 0 || column_stride_ == 0) return std::nullopt;
    int64_t depth = 1;
    Sizes layout = {kernel_.inputs[roles_.right].offset, kernel_.extents[roles_.columns], column_stride_};
    for (const int axis : other_axes(kernel_, {roles_.columns})) {
      if (std::ranges::count(roles_.depth, axis) > 0) {
        depth *= kernel_.extents[axis];
        layout.insert(layout.end(), {kernel_.extents[axis], strides_(roles_.right, axis)});
      } else if (strides_(roles_.right, axis) != 0) {
        return std::nullopt;
      }
    }
    const int64_t panels = divide_up(kernel_.extents[roles_.columns], products_.panel_columns);
    return Packing{roles_.right, panels * panel_stride(depth) * int64_t{sizeof(T)}, panels, layout};
  }

  void pack_panels(const Call& call, T* copy, int64_t first, int64_t count) const {
    const int64_t depth = call.count_points(roles_.depth);
    // A few at a time, since each is a stream of writes.
    constexpr int64_t kAtOnce = 8;
    for (int64_t panel = first; panel < first + count; panel += kAtOnce) {
      const int64_t column = panel * products_.panel_columns;
      const int64_t end = std::min(panel + kAtOnce, first + count) * products_.panel_columns;
      pack(call, copy + panel * panel_stride(depth), panel_stride(depth), 0, depth, column,
           std::min(end, call.extents[roles_.columns]) - column);
    }
  }

  /// Points `product` at its block from depth `start` and `column`, which may be packed into `scratch`.
  void choose_block(const Call& call, int64_t start, int64_t column, int64_t columns, T* scratch,
                    BlockProduct<T>& product) const {
    const int64_t width = products_.panel_columns;
    product.b_depth_stride = width;
    if (call.packed != nullptr) {
      const int64_t moved = call.cursors[roles_.right].offset - kernel_.inputs[roles_.right].offset;
      product.b_panel_stride = panel_stride(call.count_points(roles_.depth));
      product.b = reinterpret_cast<const T*>(call.packed) +
                  (moved / column_stride_ + column) / width * product.b_panel_stride + start * width;
    } else if (is_better_in_place(call, start, columns, product)) {
      product.b = element_at(call, start, column);
      product.b_depth_stride = depth_stride_;
      product.b_panel_stride = width;
    } else {
      product.b = scratch;
      product.b_panel_stride = product.depth * width;
      pack(call, scratch, product.b_panel_stride, start, product.depth, column, columns);
    }
  }

 private:
  /// An odd number of rows keeps the panels out of each other's cache sets.
  int64_t panel_stride(int64_t depth) const { return (depth | 1) * products_.panel_columns; }

  const T* element_at(const Call& call, int64_t depth, int64_t column) const {
    return call.cursors[roles_.right].template as<T>() + column * column_stride_ +
           strides_.offset_at(call, roles_.right, roles_.depth, depth);
  }

  /// How many depths from `start` on are evenly spaced.
  int64_t even_run(const Call& call, int64_t start) const {
    const int64_t even_depth = call.count_points(std::span(roles_.depth).last(roles_.even_depth_axes));
    return even_depth - start % even_depth;
  }

  /// It is if it is read too few times to repay packing, or is nearly as compact as panels.
  bool is_better_in_place(const Call& call, int64_t start, int64_t columns, const BlockProduct<T>& product) const {
    constexpr int64_t kFewRows = 12;
    constexpr int64_t kShortRow = 64;
    return column_stride_ == 1 && columns == product.columns && even_run(call, start) >= product.depth &&
           (product.rows <= kFewRows || std::abs(depth_stride_) <= kShortRow);
  }

  void pack(const Call& call, T* out, int64_t out_panel_stride, int64_t start, int64_t depth, int64_t column,
            int64_t columns) const {
    for (int64_t done = 0; done < depth;) {
      const int64_t run = std::min(even_run(call, start + done), depth - done);
      products_.pack(out + done * products_.panel_columns, out_panel_stride, element_at(call, start + done, column),
                     depth_stride_, column_stride_, run, columns);
      done += run;
    }
  }

  const Kernel& kernel_;
  const MatmulRoles& roles_;
  const ProductPrimitives<T>& products_;
  Strides strides_;
  int64_t column_stride_;
  int64_t depth_stride_;
};

}  // namespace lazuli::cpu
