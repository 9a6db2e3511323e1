// Transposition in registers. This header is read once for each instruction set, hence the guard that toggles.
#if defined(LAZULI_TRANSPOSE_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef LAZULI_TRANSPOSE_INL_H_
#undef LAZULI_TRANSPOSE_INL_H_
#else
#define LAZULI_TRANSPOSE_INL_H_
#endif

#include <algorithm>

#include "lazuli/backends/cpu/simd/vector_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lazuli::cpu::HWY_NAMESPACE {

#if HWY_TARGET != HWY_SCALAR
/// Fills a vector with four floats from `in`, then four from four rows further on, and so on. Shuffles work within each
/// group of four lanes, so a wide vector then transposes several 4 × 4 blocks at once.
template <typename Tag>
HWY_INLINE auto load_fours(Tag tag, const float* in, [[maybe_unused]] int64_t row_stride) {
  constexpr int64_t kHalf = hn::MaxLanes(Tag()) / 2;
  if constexpr (kHalf == 2) {
    return hn::LoadU(tag, in);
  } else {
    const hn::Half<Tag> half;
    return hn::Combine(tag, load_fours(half, in + kHalf * row_stride, row_stride), load_fours(half, in, row_stride));
  }
}

/// Writes four rows of `out` by one vector at a time. The last rows and columns overlap those before them.
template <typename Tag>
HWY_INLINE void transpose_vectors(Tag tag, float* out, int64_t out_stride, Source in, int64_t rows, int64_t columns) {
  constexpr int64_t kStep = hn::MaxLanes(Tag());
  for (int64_t next_column = 0; next_column < columns; next_column += kStep) {
    const int64_t column = std::min(next_column, columns - kStep);
    for (int64_t next_row = 0; next_row < rows; next_row += 4) {
      const int64_t row = std::min(next_row, rows - 4);
      const float* const from = in.data + column * in.row_stride + row;
      const auto a = load_fours(tag, from, in.row_stride);
      const auto b = load_fours(tag, from + in.row_stride, in.row_stride);
      const auto c = load_fours(tag, from + 2 * in.row_stride, in.row_stride);
      const auto d = load_fours(tag, from + 3 * in.row_stride, in.row_stride);
      const auto low_ac = hn::InterleaveLower(tag, a, c);
      const auto low_bd = hn::InterleaveLower(tag, b, d);
      const auto high_ac = hn::InterleaveUpper(tag, a, c);
      const auto high_bd = hn::InterleaveUpper(tag, b, d);
      float* const to = out + row * out_stride + column;
      hn::StoreU(hn::InterleaveLower(tag, low_ac, low_bd), tag, to);
      hn::StoreU(hn::InterleaveUpper(tag, low_ac, low_bd), tag, to + out_stride);
      hn::StoreU(hn::InterleaveLower(tag, high_ac, high_bd), tag, to + 2 * out_stride);
      hn::StoreU(hn::InterleaveUpper(tag, high_ac, high_bd), tag, to + 3 * out_stride);
    }
  }
}

/// Interleaves three rows, as the planes of a colour image are. The last vector overlaps the one before it.
HWY_INLINE void interleave_three(float* out, Source in, int64_t count) {
  const hn::CappedTag<float, 8> tag;
  constexpr int64_t kStep = hn::MaxLanes(tag);
  for (int64_t next = 0; next < count; next += kStep) {
    const int64_t i = std::min(next, count - kStep);
    const float* const from = in.data + i;
    hn::StoreInterleaved3(hn::LoadU(tag, from), hn::LoadU(tag, from + in.row_stride),
                          hn::LoadU(tag, from + 2 * in.row_stride), tag, out + 3 * i);
  }
}
#endif

/// As Primitives::transpose.
inline void transpose(float* out, int64_t out_row_stride, Source in, int64_t rows, int64_t columns) {
#if HWY_TARGET != HWY_SCALAR
  // It reads no more than eight rows at a time, even with wider vectors. Rows that are a page apart share a set of the
  // first-level cache, which has eight ways.
  const hn::CappedTag<float, 8> eight;
  const hn::FixedTag<float, 4> four;
  if (rows > 8 && rows <= 12 && columns >= 8) {
    // For the same reason it finishes four rows of `out` before it begins the others, as for a filter of 3 × 3.
    transpose_vectors(eight, out, out_row_stride, in, 4, columns);
    return transpose_vectors(eight, out + 4 * out_row_stride, out_row_stride, {in.data + 4, in.row_stride}, rows - 4,
                             columns);
  }
  if (rows >= 4 && columns >= 8) return transpose_vectors(eight, out, out_row_stride, in, rows, columns);
  if (rows >= 8 && columns == 3 && out_row_stride == 3) return interleave_three(out, in, rows);
  if (rows >= 4 && columns >= 4) return transpose_vectors(four, out, out_row_stride, in, rows, columns);
#endif
  for (int64_t column = 0; column < columns; ++column) {
    for (int64_t row = 0; row < rows; ++row)
      out[row * out_row_stride + column] = load_unaligned(in.data + column * in.row_stride + row);
  }
}

}  // namespace lazuli::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
