// The backward kernel, which computes the weights again from the statistics. For each block of queries and each tile of
// keys:
//
//     p = exp(k qᵀ - maxima) / totals             [keys, queries]
//     ds = scale * p * (v dyᵀ - Σ dy * y)         [keys, queries]
//     dv += p dy      dk += ds q      dqᵀ += kᵀ ds
//
// All blocks add to dk and dv, so one worker takes a whole head.
#include "lazuli/backends/cpu/attention/routines.h"
#include "lazuli/backends/cpu/attention/tiled_attention.h"

namespace lazuli::cpu {
namespace {

template <typename T>
class AttentionBackwardRoutine final : public TiledAttention<T> {
  using Base = TiledAttention<T>;
  using Base::kMaxBlockQueries;
  using Base::kTileKeys;
  using Base::sizes_;

 public:
  AttentionBackwardRoutine(const Kernel& kernel, const Primitives& simd) : Base(kernel, simd) {}

  int64_t scratch_bytes() const override { return bytes_of<Scratch>(*this); }
  std::optional<int64_t> count_own_shares(int64_t batch) const override { return this->count_heads(batch); }

  void run(const Call& call) const override {
    ScratchLayout layout(call.scratch);
    const Scratch scratch(layout, *this);
    const Share own(call.count_points(this->leading_axes_), call.share, call.shares);

    int64_t number = 0;
    this->strides_.for_each_point(call, this->leading_axes_, [&] {
      if (number >= own.begin && number < own.begin + own.size)
        differentiate(Head<T>(this->kernel_, call.cursors), scratch);
      ++number;
    });
  }

 private:
  struct Scratch {
    Scratch(ScratchLayout& layout, const AttentionBackwardRoutine& routine) {
      const auto [queries, keys, depth, width] = routine.sizes_;
      transposed_q = layout.take<T>(routine.packed_size(depth, kMaxBlockQueries));
      transposed_dy = layout.take<T>(routine.packed_size(width, kMaxBlockQueries));
      q = layout.take<T>(routine.packed_size(kMaxBlockQueries, depth));
      dy = layout.take<T>(routine.packed_size(kMaxBlockQueries, width));
      transposed_dq = layout.take<T>(depth * kMaxBlockQueries);
      for (T** row : {&maxima, &totals, &means}) *row = layout.take<T>(kMaxBlockQueries);
      for (T** tile : {&weights, &gradients}) *tile = layout.take<T>(kTileKeys * kMaxBlockQueries);
      dk = layout.take<T>(keys * routine.padded_depth_);
      dv = layout.take<T>(keys * routine.padded_width_);
      careful = layout.take<double>(CarefulAttention<T>::scratch_doubles(routine.sizes_));
    }

    /// These are for the current block of queries.
    T* transposed_q;
    T* transposed_dy;
    T* q;
    T* dy;
    T* transposed_dq;
    T* maxima = nullptr;
    T* totals = nullptr;
    T* means = nullptr;
    /// These are for the current tile.
    T* weights = nullptr;
    T* gradients = nullptr;
    /// These are for the whole head, with rows of whole vectors.
    T* dk;
    T* dv;
    double* careful;
  };

  void differentiate(const Head<T>& head, const Scratch& scratch) const {
    const auto [queries, keys, depth, width] = sizes_;
    std::fill_n(scratch.dk, keys * padded_depth_, 0);
    std::fill_n(scratch.dv, keys * padded_width_, 0);
    for (int64_t block = 0; block < this->count_blocks(); ++block) add_gradients(head, this->block_at(block), scratch);

    copy_rows(scratch.dk, padded_depth_, head.dk, depth);
    copy_rows(scratch.dv, padded_width_, head.dv, width);
    if (!is_finite(head.dq, queries, depth) || !is_finite(head.dk, keys, depth) || !is_finite(head.dv, keys, width)) {
      CarefulAttention<T>(this->kernel_, head, scratch.careful).backward();
    }
  }

  void add_gradients(const Head<T>& head, const Base::QueryBlock& block, const Scratch& scratch) const {
    const int64_t depth = sizes_.depth;
    const int64_t width = sizes_.width;
    const auto transposed_q = this->pack_transposed(head.q, block, depth, scratch.transposed_q);
    const auto transposed_dy = this->pack_transposed(head.dy, block, width, scratch.transposed_dy);
    const auto q = this->pack_panels(head.q.from(block.first, 0), block.count, depth, scratch.q);
    const auto dy = this->pack_panels(head.dy.from(block.first, 0), block.count, width, scratch.dy);
    read_statistics(head, block, scratch);

    const typename Base::Offsets& keys_by_queries =
        block.columns == this->block_queries_ ? tile_of_whole_block_ : tile_of_last_block_;
    ScoreTile<T> tile = {scratch.weights, 0, block.columns, this->factor(), scratch.maxima, scratch.totals};
    this->for_each_tile(block, [&](int64_t first_key, int64_t keys) {
      tile.keys = keys;
      this->score(head, block, transposed_q, first_key, tile, /*spare=*/scratch.gradients);
      this->multiply(&head.v(first_key, 0), keys_by_width_, transposed_dy, {keys, width, block.columns},
                     scratch.gradients);
      this->softmax_.differentiate(tile, scratch.gradients, scratch.means, this->scale_);

      this->multiply(scratch.weights, keys_by_queries, dy, {keys, block.count, padded_width_},
                     scratch.dv + first_key * padded_width_, /*accumulates=*/true);
      this->multiply(scratch.gradients, keys_by_queries, q, {keys, block.count, padded_depth_},
                     scratch.dk + first_key * padded_depth_, /*accumulates=*/true);
      this->multiply(&head.k(first_key, 0), depth_by_keys_, this->in_place(scratch.gradients, block.columns),
                     {depth, keys, block.columns}, scratch.transposed_dq, /*accumulates=*/first_key > 0);
    });
    this->transpose({scratch.transposed_dq, block.columns, 1}, depth, block.count, &head.dq(block.first, 0),
                    head.dq.row_stride);
  }

  void read_statistics(const Head<T>& head, const Base::QueryBlock& block, const Scratch& scratch) const {
    for (int64_t i = 0; i < block.columns; ++i) {
      const int64_t query = block.first + std::min(i, block.count - 1);
      scratch.maxima[i] = head.statistics(query, 0);
      scratch.totals[i] = head.statistics(query, 1);
      T mean = 0;
      for (int64_t column = 0; column < sizes_.width; ++column) mean += head.dy(query, column) * head.y(query, column);
      scratch.means[i] = mean;
    }
  }

  /// Copies a row for each key to an output.
  void copy_rows(const T* in, int64_t in_row_stride, const HeadMatrix<T>& out, int64_t columns) const {
    if constexpr (std::same_as<T, float>) {
      this->simd_.copy_rows(out.data, out.row_stride, {in, in_row_stride}, sizes_.keys, columns);
    } else {
      for (int64_t key = 0; key < sizes_.keys; ++key) std::copy_n(in + key * in_row_stride, columns, &out(key, 0));
    }
  }

  bool is_finite(const HeadMatrix<T>& matrix, int64_t rows, int64_t columns) const {
    for (int64_t row = 0; row < rows; ++row) {
      if (!is_finite(&matrix(row, 0), columns)) return false;
    }
    return true;
  }

  /// If only a sum of doubles overflows, the wrong answer just costs time.
  bool is_finite(const T* values, int64_t count) const {
    if constexpr (std::same_as<T, float>) return std::isfinite(this->simd_.largest_magnitude(values, count));
    if constexpr (std::same_as<T, double>)
      return std::isfinite(this->simd_.reduce_doubles(Opcode::kAdd, values, count));
  }

  Base::Offsets tile_with(int64_t columns) const { return {kTileKeys, columns, columns, 1}; }

  int64_t padded_depth_ = round_up(sizes_.depth, this->gemm_.lanes);
  int64_t padded_width_ = round_up(sizes_.width, this->gemm_.lanes);
  Base::Offsets keys_by_width_ = this->tile_of(Base::kValuesInput, this->axes_.width);
  Base::Offsets depth_by_keys_ = this->transposed_tile_of(Base::kKeysInput, this->axes_.depth);
  Base::Offsets tile_of_whole_block_ = tile_with(this->block_queries_);
  Base::Offsets tile_of_last_block_ = tile_with(this->block_at(this->count_blocks() - 1).columns);
};

}  // namespace

std::unique_ptr<Routine> make_attention_backward_routine(const Kernel& kernel, const Primitives& simd) {
  if (kernel.uses(DType::kF64)) return std::make_unique<AttentionBackwardRoutine<double>>(kernel, simd);
  return std::make_unique<AttentionBackwardRoutine<float>>(kernel, simd);
}

}  // namespace lazuli::cpu
