// The matmul micro-kernel, which holds a block of the product in registers, and the packing of its right-hand panel.
// The left-hand matrix is read in place, one broadcast element at a time, so its layout is free.
#include <algorithm>
#include <array>

#include "lazuli/backends/cpu/simd/primitives.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "lazuli/backends/cpu/simd/matmul.cc"
#include <hwy/foreach_target.h>

#include "lazuli/backends/cpu/simd/vector_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lazuli::cpu::HWY_NAMESPACE {
namespace {

/// Six rows of this many vectors leave just enough registers for the operands, of 32 or of 16.
constexpr int kPanelVectors = HWY_TARGET == HWY_AVX3 || HWY_ARCH_ARM_A64 ? 4 : 2;

/// A narrow panel takes more rows, to keep eight independent sums in flight.
constexpr int block_rows(int vectors) { return vectors == 1 ? 8 : 6; }

template <typename T>
using TagOf = hn::CappedTag<T, kMaxLanes * sizeof(float) / sizeof(T)>;
template <typename T>
constexpr int64_t kLanesOf = hn::MaxLanes(TagOf<T>());

template <int kRows, int kVectors, typename T>
HWY_INLINE void multiply_block(const PanelProduct<T>& product, int64_t first_row) {
  const TagOf<T> tag;
  std::array<std::array<hn::Vec<TagOf<T>>, kVectors>, kRows> sums;
#pragma GCC unroll 32
  for (int i = 0; i < kRows * kVectors; ++i) sums[i / kVectors][i % kVectors] = hn::Zero(tag);

  // The block's place in c arrives while the sums are taken.
  T* const c = product.c + first_row * product.c_row_stride;
  const int64_t c_row_stride = product.c_row_stride;
#pragma GCC unroll 32
  for (int i = 0; i < kRows * kVectors; ++i)
    __builtin_prefetch(c + i / kVectors * c_row_stride + i % kVectors * kLanesOf<T>, 1);

  std::array<const T*, kRows> a;
#pragma GCC unroll 8
  for (int row = 0; row < kRows; ++row) {
    a[row] = product.a + product.a_rows[first_row + row];
    asm("" : "+r"(a[row]));  // Keeps each row's start in a register, where the compiler would add it up anew.
  }
  const T* b = product.b;
#pragma GCC unroll 2
  for (int64_t k = 0; k < product.depth; ++k) {
    const int64_t depth = product.a_depths[k];
    std::array<hn::Vec<TagOf<T>>, kVectors> right;
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) right[v] = hn::LoadU(tag, b + v * kLanesOf<T>);
#pragma GCC unroll 8
    for (int row = 0; row < kRows; ++row) {
      const auto left = hn::Set(tag, a[row][depth]);
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v) sums[row][v] = hn::MulAdd(left, right[v], sums[row][v]);
    }
    b += product.b_depth_stride;
  }

  const bool accumulate = product.accumulate;
#pragma GCC unroll 32
  for (int i = 0; i < kRows * kVectors; ++i) {
    T* const at = c + i / kVectors * c_row_stride + i % kVectors * kLanesOf<T>;
    const auto sum = sums[i / kVectors][i % kVectors];
    hn::StoreU(accumulate ? hn::Add(hn::LoadU(tag, at), sum) : sum, tag, at);
  }
}

/// Takes blocks of kRows rows while they fit, and hands the rest to the next smaller size.
template <int kRows, int kVectors, typename T>
void multiply_rows(const PanelProduct<T>& product, int64_t row) {
  for (; row + kRows <= product.rows; row += kRows) multiply_block<kRows, kVectors>(product, row);
  if constexpr (kRows > 1) {
    if (row < product.rows) multiply_rows<kRows == 6 ? 4 : kRows / 2, kVectors>(product, row);
  }
}

template <int kVectors, typename T>
void multiply_panel(const PanelProduct<T>& product) {
  if (product.columns == kVectors * kLanesOf<T>) {
    multiply_rows<block_rows(kVectors), kVectors>(product, 0);
  } else if constexpr (kVectors > 1) {
    multiply_panel<kVectors - 1>(product);
  }
}

/// Packs the whole squares of 4 by 4 from a matrix whose columns are contiguous. Returns how far they reach.
std::array<int64_t, 2> pack_transposed([[maybe_unused]] float* out, [[maybe_unused]] int64_t width,
                                       [[maybe_unused]] const float* in, [[maybe_unused]] int64_t stride,
                                       [[maybe_unused]] int64_t depth, [[maybe_unused]] int64_t columns) {
#if HWY_TARGET == HWY_SCALAR
  return {0, 0};
#else
  const hn::FixedTag<float, 4> four;
  for (int64_t column = 0; column + 4 <= columns; column += 4) {
    for (int64_t k = 0; k + 4 <= depth; k += 4) {
      const float* const from = in + column * stride + k;
      const auto c0 = hn::LoadU(four, from);
      const auto c1 = hn::LoadU(four, from + stride);
      const auto c2 = hn::LoadU(four, from + 2 * stride);
      const auto c3 = hn::LoadU(four, from + 3 * stride);
      const auto low02 = hn::InterleaveLower(four, c0, c2);
      const auto low13 = hn::InterleaveLower(four, c1, c3);
      const auto high02 = hn::InterleaveUpper(four, c0, c2);
      const auto high13 = hn::InterleaveUpper(four, c1, c3);
      float* const to = out + k * width + column;
      hn::StoreU(hn::InterleaveLower(four, low02, low13), four, to);
      hn::StoreU(hn::InterleaveUpper(four, low02, low13), four, to + width);
      hn::StoreU(hn::InterleaveLower(four, high02, high13), four, to + 2 * width);
      hn::StoreU(hn::InterleaveUpper(four, high02, high13), four, to + 3 * width);
    }
  }
  return {depth / 4 * 4, columns / 4 * 4};
#endif
}

template <typename T>
void pack_panel(T* out, const T* in, int64_t depth_stride, int64_t column_stride, int64_t depth, int64_t columns) {
  const TagOf<T> tag;
  constexpr int64_t kStep = kLanesOf<T>;
  const int64_t width = (columns + kStep - 1) / kStep * kStep;
  for (int64_t k = 0; width > columns && k < depth; ++k) hn::StoreU(hn::Zero(tag), tag, out + (k + 1) * width - kStep);

  if (column_stride == 1 && columns >= kStep) {
    for (int64_t k = 0; k < depth; ++k, out += width, in += depth_stride) {
      for (int64_t i = 0; i < columns; i += kStep) {
        const int64_t at = std::min(i, columns - kStep);
        hn::StoreU(hn::LoadU(tag, in + at), tag, out + at);
      }
    }
    return;
  }
  std::array<int64_t, 2> done = {0, 0};
  if constexpr (std::same_as<T, float>) {
    if (depth_stride == 1) done = pack_transposed(out, width, in, column_stride, depth, columns);
  }
  for (int64_t column = 0; column < columns; ++column) {
    for (int64_t k = column < done[1] ? done[0] : 0; k < depth; ++k) {
      out[k * width + column] = in[k * depth_stride + column * column_stride];
    }
  }
}

template <typename T>
PanelPrimitives<T> panels_of() {
  return {kLanesOf<T>, kPanelVectors * kLanesOf<T>, pack_panel<T>, multiply_panel<kPanelVectors, T>};
}

}  // namespace

void add_matmul(Primitives* table) {
  table->f32_panels = panels_of<float>();
  table->f64_panels = panels_of<double>();
}

}  // namespace lazuli::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lazuli::cpu {
HWY_EXPORT(add_matmul);
void add_matmul_primitives(Primitives& table) { HWY_DYNAMIC_DISPATCH(add_matmul)(&table); }
}  // namespace lazuli::cpu
#endif
