// The softmax of attention, on a tile of scores. A vector holds one key's scores for several queries, so the maxima and
// sums over the keys need no operation across lanes.
#include <algorithm>
#include <array>
#include <optional>

#include "lazuli/backends/cpu/simd/primitives.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "lazuli/backends/cpu/simd/attention.cc"
#include <hwy/foreach_target.h>

#include "lazuli/backends/cpu/simd/vector_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lazuli::cpu::HWY_NAMESPACE {
namespace {

template <typename T>
struct Softmax {
  using V = hn::Vec<TagOf<T>>;
  static constexpr TagOf<T> kTag{};
  static constexpr int64_t kStep = kLanesOf<T>;

  static HWY_INLINE V at(const T* from) { return hn::LoadU(kTag, from); }
  static HWY_INLINE void put(V value, T* to) { hn::StoreU(value, kTag, to); }

  /// What is subtracted from the scores. While they are all -inf it is 0, which avoids -inf - -inf.
  static HWY_INLINE V shift_for(V maxima) {
    return hn::IfThenZeroElse(hn::Eq(maxima, splat_as<V>(-kInfinity)), maxima);
  }

  /// Calls visit(offset, exp(factor * (score - shift))) for one vector of each row, `columns` apart, below `end`. Four
  /// are computed at a time, since each is a long chain.
  static HWY_INLINE void for_each_weight(const T* scores, int64_t columns, int64_t end, V shift, V factor,
                                         const auto& visit) {
    const auto weight_at = [&](int64_t i) HWY_ATTR __attribute__((always_inline)) {
      return exponential</*kNeverPositive=*/true>(hn::Mul(hn::Sub(at(scores + i), shift), factor));
    };
    int64_t i = 0;
    for (; i + 3 * columns < end; i += 4 * columns) {
      const std::array<V, 4> weights = {weight_at(i), weight_at(i + columns), weight_at(i + 2 * columns),
                                        weight_at(i + 3 * columns)};
#pragma GCC unroll 4
      for (int row = 0; row < 4; ++row) visit(i + row * columns, weights[row]);
    }
    for (; i < end; i += columns) visit(i, weight_at(i));
  }

  static void add_mask(const ScoreTile<T>& tile, T scale, const T* mask, std::optional<int64_t> key_stride) {
    const V factor = hn::Set(kTag, scale);
    const int64_t columns = tile.columns;
    for (int64_t key = 0; key < tile.keys; ++key) {
      T* const row = tile.scores + key * columns;
      if (key_stride) {
        const V term = hn::Set(kTag, mask[key * *key_stride]);
        for (int64_t i = 0; i < columns; i += kStep) put(hn::MulAdd(at(row + i), factor, term), row + i);
      } else {
        const T* const terms = mask + key * columns;
        for (int64_t i = 0; i < columns; i += kStep) put(hn::MulAdd(at(row + i), factor, at(terms + i)), row + i);
      }
    }
  }

  static void hide_future(const ScoreTile<T>& tile, int64_t first_key) {
    const V hidden = splat_as<V>(-kInfinity);
    for (int64_t key = std::max<int64_t>(0, 1 - first_key); key < tile.keys; ++key) {
      T* const row = tile.scores + key * tile.columns;
      const int64_t earlier_queries = std::min(first_key + key, tile.columns);
      int64_t i = 0;
      for (; i + kStep <= earlier_queries; i += kStep) put(hidden, row + i);
      if (i < earlier_queries) put(hn::IfThenElse(hn::FirstN(kTag, earlier_queries - i), hidden, at(row + i)), row + i);
    }
  }

  /// A maximum may drop a NaN, but that score's weight is NaN in any case.
  static void weigh(const ScoreTile<T>& tile, T* sums, int64_t rows) {
    const V factor = hn::Set(kTag, tile.factor);
    const int64_t columns = tile.columns;
    const int64_t end = tile.keys * columns;
    for (int64_t column = 0; column < columns; column += kStep) {
      T* const scores = tile.scores + column;
      const V earlier = at(tile.maxima + column);
      V even = hn::Max(earlier, at(scores + end - columns));
      V odd = earlier;
      for (int64_t i = 0; i + columns < end; i += 2 * columns) {
        even = hn::Max(even, at(scores + i));
        odd = hn::Max(odd, at(scores + i + columns));
      }
      const V maxima = hn::Max(even, odd);
      const V shift = shift_for(maxima);

      V total = hn::Zero(kTag);
      for_each_weight(scores, columns, end, shift, factor, [&](int64_t i, V weight) HWY_ATTR {
        total = hn::Add(total, weight);
        put(weight, scores + i);
      });

      const V correction = exponential(hn::Mul(hn::Sub(earlier, shift), factor));
      put(maxima, tile.maxima + column);
      put(hn::MulAdd(at(tile.totals + column), correction, total), tile.totals + column);
      for (int64_t i = column; i < rows * columns; i += columns) put(hn::Mul(at(sums + i), correction), sums + i);
    }
  }

  static void normalize(const ScoreTile<T>& tile, T* sums, int64_t rows, T* checks) {
    const int64_t columns = tile.columns;
    for (int64_t column = 0; column < columns; column += kStep) {
      const V reciprocal = hn::Div(splat_as<V>(1), at(tile.totals + column));
      V check = hn::Zero(kTag);
      for (int64_t i = column; i < rows * columns; i += columns) {
        const V result = hn::Mul(at(sums + i), reciprocal);
        check = hn::Or(check, hn::Sub(result, result));
        put(result, sums + i);
      }
      put(check, checks + column);
    }
  }

  static void differentiate(const ScoreTile<T>& tile, T* gradients, const T* means, T scale) {
    const V factor = hn::Set(kTag, tile.factor);
    const V by_score = hn::Set(kTag, scale);
    const int64_t columns = tile.columns;
    const int64_t end = tile.keys * columns;
    T* const scores = tile.scores;
    for (int64_t column = 0; column < columns; column += kStep) {
      const V shift = shift_for(at(tile.maxima + column));
      const V reciprocal = hn::Div(splat_as<V>(1), at(tile.totals + column));
      const V mean = at(means + column);
      for_each_weight(scores + column, columns, end, shift, factor, [&](int64_t i, V term) HWY_ATTR {
        const V weight = hn::Mul(term, reciprocal);
        T* const gradient = gradients + column + i;
        put(weight, scores + column + i);
        put(hn::Mul(weight, hn::Mul(hn::Sub(at(gradient), mean), by_score)), gradient);
      });
    }
  }

  static AttentionPrimitives<T> primitives() { return {add_mask, hide_future, weigh, normalize, differentiate}; }
};

}  // namespace

void add_attention(Primitives* table) {
  table->f32_attention = Softmax<float>::primitives();
  table->f64_attention = Softmax<double>::primitives();
}

}  // namespace lazuli::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lazuli::cpu {
TableFiller attention_primitives(InstructionSet set) { return LZ_FILLER_FOR(set, add_attention); }
}  // namespace lazuli::cpu
#endif
