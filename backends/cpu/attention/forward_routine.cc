// The forward kernel, with an online softmax. For each block of queries and each tile of keys:
//
//     s = k qᵀ                     [keys, queries]
//     p = exp(s - maxima)          the maxima so far; the earlier totals and sums are brought to them
//     sums += vᵀ p                 [width, queries]
//
// After the last tile, y is the transpose of sums / totals.
#include "lazuli/backends/cpu/attention/routines.h"
#include "lazuli/backends/cpu/attention/tiled_attention.h"

namespace lazuli::cpu {
namespace {

template <typename T>
class AttentionRoutine final : public TiledAttention<T> {
  using Base = TiledAttention<T>;
  using Base::kMaxBlockQueries;
  using Base::sizes_;
  using Base::softmax_;

 public:
  AttentionRoutine(const Kernel& kernel, const Primitives& simd) : Base(kernel, simd) {}

  int64_t scratch_bytes() const override { return bytes_of<Scratch>(*this); }
  std::optional<int64_t> count_own_shares(int64_t batch) const override {
    return this->count_heads(batch) * this->count_blocks();
  }

  /// Each share has as many whole heads. The blocks of those that are left over are dealt out in turn, since causal
  /// ones differ in length.
  void run(const Call& call) const override {
    ScratchLayout layout(call.scratch);
    const Scratch scratch(layout, *this);
    const int64_t heads_each = call.count_points(this->leading_axes_) / call.shares;

    int64_t number = 0;
    this->strides_.for_each_point(call, this->leading_axes_, [&] {
      const Head<T> head(this->kernel_, call.cursors);
      const bool is_left_over = number >= heads_each * call.shares;
      for (int64_t block = 0; block < this->count_blocks(); ++block) {
        const int64_t owner = is_left_over ? (number + block) % call.shares : number / heads_each;
        if (owner == call.share) attend(head, this->block_at(block), scratch);
      }
      ++number;
    });
  }

 private:
  struct Scratch {
    Scratch(ScratchLayout& layout, const AttentionRoutine& routine)
        : queries(layout.take<T>(routine.packed_size(routine.sizes_.depth, kMaxBlockQueries))),
          scores(layout.take<T>(Base::kTileKeys * kMaxBlockQueries)),
          sums(layout.take<T>(routine.sizes_.width * kMaxBlockQueries)),
          maxima(layout.take<T>(kMaxBlockQueries)),
          totals(layout.take<T>(kMaxBlockQueries)),
          checks(layout.take<T>(kMaxBlockQueries)),
          mask(layout.take<T>(Base::kTileKeys * kMaxBlockQueries)),
          careful(layout.take<double>(CarefulAttention<T>::scratch_doubles(routine.sizes_))) {}

    T* queries;
    T* scores;
    T* sums;
    T* maxima;
    T* totals;
    T* checks;
    T* mask;
    double* careful;
  };

  void attend(const Head<T>& head, const Base::QueryBlock& block, const Scratch& scratch) const {
    const auto queries = this->pack_transposed(head.q, block, sizes_.depth, scratch.queries);
    ScoreTile<T> tile = {scratch.scores, 0, block.columns, this->factor(), scratch.maxima, scratch.totals};
    std::fill_n(tile.maxima, block.columns, -INFINITY);
    std::fill_n(tile.totals, block.columns, 0);

    this->for_each_tile(block, [&](int64_t first_key, int64_t keys) {
      tile.keys = keys;
      this->score(head, block, queries, first_key, tile, scratch.mask);
      softmax_.weigh(tile, scratch.sums, first_key > 0 ? sizes_.width : 0);
      this->multiply(&head.v(first_key, 0), width_by_keys_, this->in_place(tile.scores, block.columns),
                     {sizes_.width, keys, block.columns}, scratch.sums, /*accumulates=*/first_key > 0);
    });

    softmax_.normalize(tile, scratch.sums, sizes_.width, scratch.checks);
    this->transpose({scratch.sums, block.columns, 1}, sizes_.width, block.count, &head.y(block.first, 0),
                    head.y.row_stride);
    for (int64_t i = 0; i < block.count; ++i) {
      head.statistics(block.first + i, 0) = tile.maxima[i];
      head.statistics(block.first + i, 1) = tile.totals[i];
      if (scratch.checks[i] != 0) CarefulAttention<T>(this->kernel_, head, scratch.careful).forward(block.first + i);
    }
  }

  Base::Offsets width_by_keys_ = this->transposed_tile_of(Base::kValuesInput, this->axes_.width);
};

}  // namespace

bool suits_attention_routines(const Kernel& kernel) {
  constexpr int64_t kMinQueries = 4;
  const auto [queries, keys, depth, width] = HeadSizes(kernel, AttentionAxes(kernel));
  return queries >= kMinQueries && std::min({keys, depth, width}) > 0;
}

std::unique_ptr<Routine> make_attention_routine(const Kernel& kernel, const Primitives& simd) {
  if (kernel.uses(DType::kF64)) return std::make_unique<AttentionRoutine<double>>(kernel, simd);
  return std::make_unique<AttentionRoutine<float>>(kernel, simd);
}

}  // namespace lazuli::cpu
