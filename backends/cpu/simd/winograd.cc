// The transforms of Winograd's F(2 × 2, 3 × 3). Each is M X Mᵀ for a small matrix M, which is applied
// to the columns of a square and then to its rows. The lanes of a vector are channels.
#include <array>

#include "lazuli/backends/cpu/simd/primitives.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "lazuli/backends/cpu/simd/winograd.cc"
#include <hwy/foreach_target.h>

#include "lazuli/backends/cpu/simd/vector_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lazuli::cpu::HWY_NAMESPACE {
namespace {

/// A row or column of a square. One of fewer than four positions leaves the last ones unused.
using Line = std::array<Vector, 4>;

HWY_INLINE Vector half(Vector x) { return x * splat(0.5F); }

// The matrices, each as the function that multiplies a line by it.
HWY_INLINE Line from_image(const Line& x) { return {x[0] - x[2], x[1] + x[2], x[2] - x[1], x[1] - x[3]}; }
HWY_INLINE Line from_filters(const Line& x) { return {x[0], half(x[0] + x[2] + x[1]), half(x[0] + x[2] - x[1]), x[2]}; }
HWY_INLINE Line from_features(const Line& x) { return {x[0], x[0] + x[1], x[0] - x[1], hn::Neg(x[1])}; }
HWY_INLINE Line to_features(const Line& x) { return {x[0] + x[1] + x[2], x[1] - x[2] - x[3]}; }
HWY_INLINE Line to_filters(const Line& x) {
  return {x[0] + half(x[1] + x[2]), half(x[1] - x[2]), half(x[1] + x[2]) + x[3]};
}

/// Transforms one vector of channels, from `at` on, which `read` loads.
template <Line (*kMatrix)(const Line&)>
HWY_INLINE void transform_vector(const Square& in, const Square& out, int64_t at, const auto& read) {
  std::array<Line, 4> columns;
#pragma GCC unroll 4
  for (int column = 0; column < 4; ++column) {
    Line line;
#pragma GCC unroll 4
    for (int row = 0; row < 4; ++row) line[row] = in.has(row, column) ? read(in.at(row, column) + at) : splat(0);
    columns[column] = kMatrix(line);
  }
#pragma GCC unroll 4
  for (int row = 0; row < 4; ++row) {
    const Line line = kMatrix({columns[0][row], columns[1][row], columns[2][row], columns[3][row]});
#pragma GCC unroll 4
    for (int column = 0; column < 4; ++column) {
      if (out.has(row, column)) store(line[column], out.at(row, column) + at);
    }
  }
}

template <Line (*kMatrix)(const Line&)>
HWY_INLINE void transform_vectors(const Square in, const Square out, int64_t width) {
  int64_t at = 0;
  for (; at + kLanes <= width; at += kLanes)
    transform_vector<kMatrix>(in, out, at, [](const float* from) HWY_ATTR { return load(from); });
  if (at < width)
    transform_vector<kMatrix>(in, out, at, [&](const float* from) HWY_ATTR { return load_first(from, width - at); });
}

/// Transforms kFrom × kFrom to kTo × kTo. For a whole square the sizes are constants, which removes the tests for its
/// edge.
template <Line (*kMatrix)(const Line&), int kFrom, int kTo>
void transform(const Square& in, const Square& out, int64_t width) {
  const Square whole_out = {out.data, out.row_stride, out.column_stride, kTo, kTo};
  if (in.rows < kFrom || in.columns < kFrom) return transform_vectors<kMatrix>(in, whole_out, width);
  transform_vectors<kMatrix>({in.data, in.row_stride, in.column_stride, kFrom, kFrom}, whole_out, width);
}

}  // namespace

void add_winograd(Primitives* table) {
  table->winograd = {transform<from_image, 4, 4>, transform<from_filters, 3, 4>, transform<from_features, 2, 4>,
                     transform<to_features, 4, 2>, transform<to_filters, 4, 3>};
}

}  // namespace lazuli::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lazuli::cpu {
TableFiller winograd_primitives(InstructionSet set) { return LZ_FILLER_FOR(set, add_winograd); }
}  // namespace lazuli::cpu
#endif
