// The right matrix of a GEMM, [depth, columns], as the micro-kernel reads it.
//
// The micro-kernel goes down a few vectors of columns at a time. So the matrix is best packed into panels, each a dense
// [depth, panel_columns] that is read from start to end. A block comes from one of three places: a packed copy of the
// whole matrix, which the scheduler keeps for weights; the tensor itself, where packing would not pay; or a copy that
// is packed into scratch memory just before its use.
#pragma once

#include <algorithm>
#include <optional>

#include "lazuli/backends/cpu/gemm/matmul_roles.h"
#include "lazuli/base/host_memory.h"
#include "lazuli/base/platform/mapping.h"

namespace lazuli::cpu {

/// What to do about a block of a matrix that has no packed copy.
enum class BlockPacking : uint8_t { kIfRepaid, kAlways, kDoneByLastCall };

template <typename T>
class RightMatrix {
 public:
  /// The arguments have to outlive it.
  RightMatrix(const Kernel& kernel, const MatmulRoles& roles, const GemmPrimitives<T>& gemm)
      : kernel_(kernel),
        roles_(roles),
        gemm_(gemm),
        strides_(kernel),
        dtype_(kernel.inputs[roles.right].dtype),
        column_stride_(strides_(roles.right, roles.columns)),
        depth_stride_(strides_(roles.right, roles.depth.back())) {
    constexpr int64_t kMinStreamedBytes = 256 << 10;
    const std::optional<Packing> whole = packing();
    is_streamed_ = whole && whole->bytes >= kMinStreamedBytes;
  }

  /// Whether all samples share it, and it is too large to stay in a core's cache from one launch to the next.
  bool is_streamed() const { return is_streamed_; }

  /// The whole matrix can be packed if all samples are multiplied by the same one. Each part of the copy is a panel.
  std::optional<Packing> packing() const {
    const bool spans_batch = kernel_.reduces_batch() || (kernel_.batched && roles_.columns == 0);
    if (spans_batch || column_stride_ == 0) return std::nullopt;

    int64_t depth = 1;
    Sizes layout = {gemm_.depth_unit, kernel_.inputs[roles_.right].offset, kernel_.extents[roles_.columns],
                    column_stride_};
    for (const int axis : other_axes(kernel_, {roles_.columns})) {
      if (std::ranges::count(roles_.depth, axis) > 0) {
        depth *= kernel_.extents[axis];
        layout.insert(layout.end(), {kernel_.extents[axis], strides_(roles_.right, axis)});
      } else if (strides_(roles_.right, axis) != 0 && !is_unit_axis(kernel_, axis)) {
        return std::nullopt;  // It is a stack of matrices.
      }
    }

    const int64_t panels = divide_up(kernel_.extents[roles_.columns], gemm_.panel_columns);
    return Packing{roles_.right, panels * panel_stride(depth) * size_of(dtype_), panels, layout};
  }

  /// Writes `count` panels of that copy, from `first` on.
  void pack_panels(const Call& call, std::byte* copy, int64_t first, int64_t count) const {
    const int64_t depth = call.count_points(roles_.depth);
    // A mapped matrix is read from its start to its end, in slices of depth if that is the outer axis.
    constexpr int64_t kMaxMappedBytes = 4 << 20;
    const bool is_sliced = !call.mapped_input.empty() && std::abs(depth_stride_) > std::abs(column_stride_);
    const int64_t slice =
        is_sliced ? round_up(divide_up(kMaxMappedBytes, std::abs(depth_stride_) * size_of(dtype_)), gemm_.depth_unit)
                  : depth;

    // Each panel is a stream of writes, and the processor can follow only a few.
    constexpr int64_t kPanelsAtOnce = 8;
    for (int64_t start = 0; start < depth; start += slice) {
      for (int64_t panel = first; panel < first + count; panel += kPanelsAtOnce) {
        const int64_t end_panel = std::min(panel + kPanelsAtOnce, first + count);
        const int64_t column = panel * gemm_.panel_columns;
        const int64_t end_column = std::min(end_panel * gemm_.panel_columns, call.extents[roles_.columns]);
        std::byte* const out = copy + (panel * panel_stride(depth) + start * gemm_.panel_columns) * size_of(dtype_);
        pack(call, out, panel_stride(depth), start, std::min(slice, depth - start), column, end_column - column);
        if (!is_sliced || end_panel == first + count) platform::release_mapped_pages(call.mapped_input);
      }
    }
  }

  /// Points `block.b` at the part of the matrix that begins at depth `start` and at `column`, and is `block.depth` by
  /// `columns`. If that has to be packed, it goes to `scratch`.
  void choose_block(const Call& call, int64_t start, int64_t column, int64_t columns, T* scratch, BlockPacking packing,
                    GemmBlock<T>& block) const {
    const int64_t panel_columns = gemm_.panel_columns;
    block.has_small_weights.reset();
    if (call.packed != nullptr) {
      const int64_t panel = packed_panel(call, column);
      block.b_depth_stride = panel_columns;
      block.b_panel_stride = panel_stride(call.count_points(roles_.depth));
      block.b = call.packed + (panel * block.b_panel_stride + start * panel_columns) * size_of(dtype_);
      if (is_streamed_) choose_upcoming(call, start + block.depth, column, columns, block);
    } else if (packing == BlockPacking::kIfRepaid && is_better_in_place(call, start, columns, block)) {
      block.b_depth_stride = depth_stride_;
      block.b_panel_stride = panel_columns;
      block.b = element_at(call, start, column);
    } else {
      block.b_depth_stride = panel_columns;
      block.b_panel_stride = round_up(block.depth, gemm_.depth_unit) * panel_columns;
      block.b = scratch;
      if (packing != BlockPacking::kDoneByLastCall)
        pack(call, scratch, block.b_panel_stride, start, block.depth, column, columns);
    }
  }

 private:
  /// Has the micro-kernel prefetch the block after the one that ends at depth `end`. Otherwise the first rows of each
  /// block would wait for main memory, and the later rows would leave it idle.
  void choose_upcoming(const Call& call, int64_t end, int64_t column, int64_t columns, GemmBlock<T>& block) const {
    int64_t panel = packed_panel(call, column);
    if (end == call.count_points(roles_.depth)) {
      // After the call's last block, guess that it has the same share of the next layer, whose copy follows this one.
      const bool is_last = column + columns == call.extents[roles_.columns];
      panel = packed_panel(call,
                           is_last ? round_up(kernel_.extents[roles_.columns], gemm_.panel_columns) : column + columns);
      end = 0;
    }
    block.upcoming = call.packed + (panel * block.b_panel_stride + end * gemm_.panel_columns) * size_of(dtype_);
    block.upcoming_bytes_per_row = block.depth * gemm_.panel_columns * size_of(dtype_) / block.rows;
  }

  /// The packed copy is of the whole matrix, but this call may be a worker's share of the columns.
  int64_t packed_panel(const Call& call, int64_t column) const {
    const int64_t share_offset = call.cursors[roles_.right].offset - kernel_.inputs[roles_.right].offset;
    if (share_offset == 0 && column == 0) return 0;
    return (share_offset / column_stride_ + column) / gemm_.panel_columns;
  }

  /// Padding the depth to an odd number keeps the panels out of each other's cache sets.
  int64_t panel_stride(int64_t depth) const {
    if (gemm_.depth_unit == 1) return (depth | 1) * gemm_.panel_columns;
    return (divide_up(depth, gemm_.depth_unit) | 1) * gemm_.depth_unit * gemm_.panel_columns;
  }

  const void* element_at(const Call& call, int64_t depth, int64_t column) const {
    return call.cursors[roles_.right].bytes(
        dtype_, column * column_stride_ + strides_.offset_at(call, roles_.right, roles_.depth, depth));
  }

  /// How many steps of depth from `start` on are evenly spaced.
  int64_t count_even_depth(const Call& call, int64_t start) const {
    const int64_t period = call.count_points(std::span(roles_.depth).last(roles_.even_depth_axes));
    return period - (start < period ? start : start % period);
  }

  bool is_better_in_place(const Call& call, int64_t start, int64_t columns, const GemmBlock<T>& block) const {
    const bool has_whole_vectors = column_stride_ == 1 && columns == block.columns && gemm_.depth_unit == 1;
    if (!has_whole_vectors || count_even_depth(call, start) < block.depth) return false;

    // Packing does not pay for a matrix that is read only a few times, or that is nearly as compact as a panel.
    constexpr int64_t kFewRows = 12;
    constexpr int64_t kShortStride = 64;
    return block.rows <= kFewRows || std::abs(depth_stride_) <= kShortStride;
  }

  /// Packs [depth, columns] from `start` and `column` on, one run of evenly spaced depth at a time.
  void pack(const Call& call, void* out, int64_t out_panel_stride, int64_t start, int64_t depth, int64_t column,
            int64_t columns) const {
    for (int64_t done = 0; done < depth;) {
      const int64_t length = std::min(count_even_depth(call, start + done), depth - done);
      gemm_.pack(out, out_panel_stride, done, element_at(call, start + done, column), depth_stride_, column_stride_,
                 length, columns);
      done += length;
    }
  }

  const Kernel& kernel_;
  const MatmulRoles& roles_;
  const GemmPrimitives<T>& gemm_;
  Strides strides_;
  DType dtype_;
  int64_t column_stride_;
  /// Along the innermost depth axis.
  int64_t depth_stride_;
  bool is_streamed_ = false;
};

}  // namespace lazuli::cpu
