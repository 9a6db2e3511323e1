// What the two routines for attention share. They follow FlashAttention: a block of queries meets one tile of keys
// after another, so the scores exist only for that tile, in the first-level cache.
//
// The scores are held transposed, as [keys, queries], so that vectors run along the queries. The keys and values are
// then the micro-kernel's left matrix, which it reads in place in any layout, and no lanes are wasted on a head whose
// depth is odd. Only the block of queries is packed.
#pragma once

#include <algorithm>
#include <concepts>
#include <vector>

#include "lazuli/backends/cpu/attention/careful_attention.h"
#include "lazuli/backends/cpu/runtime/scratch_layout.h"
#include "lazuli/backends/cpu/runtime/workers.h"

namespace lazuli::cpu {

template <typename T>
class TiledAttention : public Routine {
 public:
  double cycles_per_point() const override {
    constexpr double kCyclesOfSoftmax = 12;
    const auto [queries, keys, depth, width] = sizes_;
    const double matmuls = kernel_.kind == KernelKind::kAttention ? 1 : 2.5;
    const double per_vector = matmuls * 0.6 * static_cast<double>(depth + width) + kCyclesOfSoftmax;
    return (is_causal_ ? 0.6 : 1) * per_vector / static_cast<double>(gemm_.lanes * depth * width);
  }

 protected:
  static constexpr int64_t kTileKeys = 96;
  static constexpr int64_t kMaxBlockQueries = 64;

  /// Consecutive queries.
  struct QueryBlock {
    int64_t first;
    int64_t count;
    /// The count, rounded up to whole vectors.
    int64_t columns;
  };

  /// The left matrix of a GEMM, as the offsets of its rows and of its steps of depth.
  struct Offsets {
    Offsets(int64_t row_count, int64_t row_stride, int64_t depth, int64_t depth_stride)
        : rows(multiples(row_count, row_stride)), depths(multiples(depth, depth_stride)) {}

    std::vector<int64_t> rows;
    std::vector<int64_t> depths;
  };

  /// The right matrix of a GEMM.
  struct Panels {
    const T* data;
    int64_t depth_stride;
    int64_t panel_stride;
  };

  TiledAttention(const Kernel& kernel, const Primitives& simd) : kernel_(kernel), simd_(simd) {}

  int64_t count_heads(int64_t batch) const {
    int64_t heads = 1;
    for (const int axis : leading_axes_) heads *= kernel_.extent(axis, batch);
    return heads;
  }

  int64_t count_blocks() const { return divide_up(sizes_.queries, block_queries_); }

  QueryBlock block_at(int64_t number) const {
    const int64_t first = number * block_queries_;
    const int64_t count = std::min(block_queries_, sizes_.queries - first);
    return {first, count, round_up(count, gemm_.lanes)};
  }

  /// Calls visit(first key, count) for each tile that a query of `block` sees.
  void for_each_tile(const QueryBlock& block, const auto& visit) const {
    constexpr int64_t kMicroKernelRows = 6;
    const int64_t keys = is_causal_ ? std::min(sizes_.keys, block.first + block.count) : sizes_.keys;
    const int64_t tiles = divide_up(keys, kTileKeys);
    for (int64_t tile = 0; tile < tiles; ++tile) {
      const Share share(keys, tile, tiles, kMicroKernelRows);
      visit(share.begin, share.size);
    }
  }

  /// The room that pack_panels() needs.
  int64_t packed_size(int64_t depth, int64_t columns) const { return depth * round_up(columns, gemm_.panel_columns); }

  /// Packs the first [depth, columns] of `matrix` to `out`.
  Panels pack_panels(const HeadMatrix<T>& matrix, int64_t depth, int64_t columns, T* out) const {
    const int64_t panel_stride = depth * gemm_.panel_columns;
    gemm_.pack(out, panel_stride, 0, matrix.data, matrix.row_stride, matrix.column_stride, depth, columns);
    return {out, gemm_.panel_columns, panel_stride};
  }

  /// The same for the transpose of a block's rows, which have `depth` elements.
  Panels pack_transposed(const HeadMatrix<T>& matrix, const QueryBlock& block, int64_t depth, T* out) const {
    return pack_panels({&matrix(block.first, 0), matrix.column_stride, matrix.row_stride}, depth, block.count, out);
  }

  Panels in_place(const T* data, int64_t columns) const { return {data, columns, gemm_.panel_columns}; }

  struct GemmSizes {
    int64_t rows;
    int64_t depth;
    int64_t columns;
  };

  /// `out` has no gaps between its rows.
  void multiply(const T* left, const Offsets& offsets, const Panels& right, const GemmSizes& sizes, T* out,
                bool accumulates = false) const {
    gemm_.multiply({.a = left,
                    .a_rows = offsets.rows.data(),
                    .a_depths = offsets.depths.data(),
                    .b = right.data,
                    .b_depth_stride = right.depth_stride,
                    .b_panel_stride = right.panel_stride,
                    .addend = accumulates ? out : nullptr,
                    .addend_row_stride = sizes.columns,
                    .c = out,
                    .c_row_stride = sizes.columns,
                    .rows = sizes.rows,
                    .depth = sizes.depth,
                    .columns = sizes.columns});
  }

  /// The factor of a ScoreTile. With a mask the scores have been scaled already.
  T factor() const { return kernel_.attention->has_mask != 0 ? 1 : scale_; }

  /// Computes the scores of `tile`, with the mask and causality. `spare` has room for another tile.
  void score(const Head<T>& head, const QueryBlock& block, const Panels& queries, int64_t first_key,
             const ScoreTile<T>& tile, T* spare) const {
    multiply(&head.k(first_key, 0), keys_by_depth_, queries, {tile.keys, sizes_.depth, tile.columns}, tile.scores);

    if (head.mask) {
      const HeadMatrix<T> mask = head.mask->from(block.first, first_key);
      if (mask.row_stride == 0) {
        softmax_.add_mask(tile, scale_, mask.data, mask.column_stride);
      } else {
        transpose(mask, block.count, tile.keys, spare, tile.columns);
        softmax_.add_mask(tile, scale_, spare, std::nullopt);
      }
    }
    if (is_causal_) softmax_.hide_future(tile, first_key - block.first);
  }

  /// Writes the transpose of the first [rows, columns] of `in`, as rows of adjacent elements.
  void transpose(const HeadMatrix<T>& in, int64_t rows, int64_t columns, T* out, int64_t out_row_stride) const {
    if constexpr (std::same_as<T, float>) {
      if (in.column_stride == 1) return simd_.transpose(out, out_row_stride, {in.data, in.row_stride}, columns, rows);
    }
    for (int64_t column = 0; column < columns; ++column) {
      for (int64_t row = 0; row < rows; ++row) out[column * out_row_stride + row] = in(row, column);
    }
  }

  /// The offsets of a tile of an input's rows, for k or v, and those of that tile's transpose.
  Offsets tile_of(int input, int column_axis) const {
    return {kTileKeys, strides_(input, axes_.key), kernel_.extents[column_axis], strides_(input, column_axis)};
  }
  Offsets transposed_tile_of(int input, int column_axis) const {
    return {kernel_.extents[column_axis], strides_(input, column_axis), kTileKeys, strides_(input, axes_.key)};
  }

  static constexpr int kKeysInput = 1;
  static constexpr int kValuesInput = 2;

  const Kernel& kernel_;
  const Primitives& simd_;
  const GemmPrimitives<T>& gemm_ = for_type(simd_.f32_gemm, simd_.f64_gemm);
  const AttentionPrimitives<T>& softmax_ = for_type(simd_.f32_attention, simd_.f64_attention);
  Strides strides_{kernel_};
  AttentionAxes axes_{kernel_};
  HeadSizes sizes_{kernel_, axes_};
  std::vector<int> leading_axes_ = other_axes(kernel_, {axes_.query, axes_.key, axes_.depth, axes_.width});
  bool is_causal_ = kernel_.attention->causal != 0;
  T scale_ = static_cast<T>(kernel_.attention->scale);
  int64_t block_queries_ = choose_block_queries();

 private:
  static const auto& for_type(const auto& of_floats, const auto& of_doubles) {
    if constexpr (std::same_as<T, float>) return of_floats;
    if constexpr (std::same_as<T, double>) return of_doubles;
  }

  /// A causal block computes half of its last square in vain, which matters while the sequence is short.
  int64_t choose_block_queries() const {
    constexpr int64_t kShortSequence = 512;
    const int64_t most = is_causal_ && sizes_.queries <= kShortSequence ? kMaxBlockQueries / 2 : kMaxBlockQueries;
    return std::min(most, round_up(divide_up(sizes_.queries, divide_up(sizes_.queries, most)), gemm_.panel_columns));
  }

  Offsets keys_by_depth_ = tile_of(kKeysInput, axes_.depth);
};

}  // namespace lazuli::cpu
