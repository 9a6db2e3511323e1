// The GEMM micro-kernel, and the packing of its right matrix.
//
// The micro-kernel holds a tile of C in registers, usually 6 rows by one panel of 2 or 4 vectors. For each step of
// depth it loads one row of the panel, broadcasts one element of each left row, and does a multiply-add for each pair:
//
//     sums[row][v] += a[row, k] * b[k, v]
//
// The left rows stay in the first-level cache while the panels stream past them. Since they are read one element at a
// time, they may have any layout.
#include <algorithm>
#include <array>
#include <cstring>

#include "lazuli/backends/cpu/simd/primitives.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "lazuli/backends/cpu/simd/matmul.cc"
#include <hwy/foreach_target.h>

#include "lazuli/backends/cpu/simd/transpose-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lazuli::cpu::HWY_NAMESPACE {
namespace {

/// The sums of six rows of this many vectors leave just enough registers for the operands, whether there are 32 or 16.
constexpr int kPanelVectors = HWY_TARGET == HWY_AVX3 || HWY_ARCH_ARM_A64 ? 4 : 2;

template <typename T>
using TagOf = hn::CappedTag<T, kMaxLanes * sizeof(float) / sizeof(T)>;
template <typename T>
constexpr int64_t kLanesOf = hn::MaxLanes(TagOf<T>());

template <typename T>
constexpr int64_t kPanelColumns = kPanelVectors * kLanesOf<T>;

/// The rows of the left matrix that a tile reads. Element (row, k) is starts[row][depths[k]].
template <int kRows, typename T>
struct LeftRows {
  /// The number of the first one in the block.
  int64_t first;
  std::array<const T*, kRows> starts;
  const int64_t* depths;
};

/// Computes kRows by kVectors vectors of C, from `column` on. More than kPanelVectors vectors span several panels.
/// The loops over the tile are unrolled, so that the sums become registers.
template <int kVectors, int kRows, typename T>
HWY_INLINE void multiply_tile(const GemmBlock<T>& block, const LeftRows<kRows, T>& left, int64_t column) {
  const TagOf<T> tag;
  constexpr int64_t kStep = kLanesOf<T>;
  T* const c = block.c + left.first * block.c_row_stride + column;
  const int64_t c_row_stride = block.c_row_stride;
  std::array<std::array<hn::Vec<TagOf<T>>, kVectors>, kRows> sums;
#pragma GCC unroll 32
  for (int i = 0; i < kRows * kVectors; ++i) {
    sums[i / kVectors][i % kVectors] = hn::Zero(tag);
    // Each cache line of C is prefetched, so that it has arrived when the sums are stored.
    const bool starts_line = i % kVectors * kStep * sizeof(T) % 64 == 0;
    if (starts_line) __builtin_prefetch(c + i / kVectors * c_row_stride + i % kVectors * kStep, 1);
  }

  std::array<const T*, kRows> a = left.starts;
#pragma GCC unroll 8
  for (int row = 0; row < kRows; ++row) {
    asm("" : "+r"(a[row]));  // Keeps each row's start in a register, where the compiler would add it up anew.
  }

  const int64_t panel_stride = block.b_panel_stride;
  const T* b = block.b + column / kPanelColumns<T> * panel_stride;
#pragma GCC unroll 4
  for (int64_t k = 0; k < block.depth; ++k, b += block.b_depth_stride) {
    const int64_t depth = left.depths[k];
    std::array<hn::Vec<TagOf<T>>, kVectors> right;
#pragma GCC unroll 8
    for (int v = 0; v < kVectors; ++v) {
      right[v] = hn::LoadU(tag, b + v / kPanelVectors * panel_stride + v % kPanelVectors * kStep);
    }
#pragma GCC unroll 8
    for (int row = 0; row < kRows; ++row) {
      const auto factor = hn::Set(tag, a[row][depth]);
#pragma GCC unroll 8
      for (int v = 0; v < kVectors; ++v) sums[row][v] = hn::MulAdd(factor, right[v], sums[row][v]);
    }
  }

  if (block.addend != nullptr) {
    const int64_t stride = block.addend_row_stride;
    const T* const addend = block.addend + left.first * stride + column;
#pragma GCC unroll 32
    for (int i = 0; i < kRows * kVectors; ++i) {
      auto& sum = sums[i / kVectors][i % kVectors];
      sum = hn::Add(sum, hn::LoadU(tag, addend + i / kVectors * stride + i % kVectors * kStep));
    }
  }
#pragma GCC unroll 32
  for (int i = 0; i < kRows * kVectors; ++i) {
    hn::StoreU(sums[i / kVectors][i % kVectors], tag, c + i / kVectors * c_row_stride + i % kVectors * kStep);
  }
}

/// Takes tiles of kVectors while they fit, and hands the rest of the columns to the next smaller size.
template <int kVectors, int kRows, typename T>
HWY_INLINE void multiply_columns(const GemmBlock<T>& block, const LeftRows<kRows, T>& left, int64_t column) {
  constexpr int64_t kWidth = kVectors * kLanesOf<T>;
  for (; column + kWidth <= block.columns; column += kWidth) multiply_tile<kVectors>(block, left, column);
  if constexpr (kVectors > 1) {
    // Halve the size until it is within a panel, and then go down by one: 8, 4, 3, 2, 1.
    constexpr int kNextVectors = std::min(kVectors - 1, std::max(kVectors / 2, kPanelVectors - 1));
    multiply_columns<kNextVectors>(block, left, column);
  }
}

/// Takes kRows rows at a time while there are as many, and hands the rest to the next smaller size.
template <int kRows, typename T>
void multiply_rows(const GemmBlock<T>& block, int64_t first) {
  // Fewer rows take more vectors. It needs eight independent sums to hide the latency of a multiply-add.
  constexpr int kVectors = kRows == 8 ? 1 : std::max(kPanelVectors, 8 / kRows);

  // The rows of a transposed left matrix are copied to a dense [depth, kRows], whose offsets are always these.
  static constexpr std::array<int64_t, kBlockDepth> kCopiedDepths = [] {
    std::array<int64_t, kBlockDepth> depths{};
    for (int64_t k = 0; k < kBlockDepth; ++k) depths[k] = k * kRows;
    return depths;
  }();
  std::array<T, kBlockDepth * kRows> copy;

  for (; first + kRows <= block.rows; first += kRows) {
    LeftRows<kRows, T> left = {first, {}, block.a_depths};
    for (int row = 0; row < kRows; ++row) left.starts[row] = block.a + block.a_rows[first + row];
    if (block.a_is_transposed) {
#pragma GCC unroll 4
      for (int64_t k = 0; k < block.depth; ++k) {
        std::memcpy(&copy[k * kRows], left.starts[0] + left.depths[k], kRows * sizeof(T));
      }
      for (int row = 0; row < kRows; ++row) left.starts[row] = &copy[row];
      left.depths = kCopiedDepths.data();
    }
    multiply_columns<kVectors>(block, left, 0);
  }
  if constexpr (kRows > 1) {
    if (first < block.rows) multiply_rows<(kRows > 4 ? 4 : kRows / 2)>(block, first);
  }
}

template <typename T>
void multiply(const GemmBlock<T>& block) {
  // With a single vector of columns, only more rows can give eight sums.
  if (block.columns == kLanesOf<T>) {
    multiply_rows<8>(block, 0);
  } else {
    multiply_rows<6>(block, 0);
  }
}

template <typename T>
void pack(T* out, int64_t panel_stride, const T* in, int64_t depth_stride, int64_t column_stride, int64_t depth,
          int64_t columns) {
  const TagOf<T> tag;
  constexpr int64_t kWidth = kPanelColumns<T>;

  // Whole panels of adjacent columns are copied a vector at a time.
  const int64_t whole_panels = column_stride == 1 ? columns / kWidth : 0;
  for (int64_t k = 0; k < depth; ++k) {
    for (int64_t panel = 0; panel < whole_panels; ++panel) {
#pragma GCC unroll 4
      for (int64_t i = 0; i < kWidth; i += kLanesOf<T>) {
        hn::StoreU(hn::LoadU(tag, in + k * depth_stride + panel * kWidth + i), tag,
                   out + panel * panel_stride + k * kWidth + i);
      }
    }
  }

  // That leaves a last narrow panel, or all panels if the columns are strided.
  for (int64_t first = whole_panels * kWidth; first < columns; first += kWidth) {
    T* const panel = out + first / kWidth * panel_stride;
    const T* const from = in + first * column_stride;
    const int64_t count = std::min(kWidth, columns - first);

    // The micro-kernel reads whole vectors, so the lanes past the last column are cleared.
    if (count % kLanesOf<T> != 0) {
      const int64_t last_vector = count / kLanesOf<T> * kLanesOf<T>;
      for (int64_t k = 0; k < depth; ++k) hn::StoreU(hn::Zero(tag), tag, panel + k * kWidth + last_vector);
    }

    if constexpr (std::same_as<T, float>) {
      if (depth_stride == 1) {
        transpose(panel, kWidth, {from, column_stride}, depth, count);
        continue;
      }
    }
    for (int64_t i = 0; i < count; ++i) {
      for (int64_t k = 0; k < depth; ++k) panel[k * kWidth + i] = from[k * depth_stride + i * column_stride];
    }
  }
}

template <typename T>
GemmPrimitives<T> gemm_primitives_of() {
  return {kLanesOf<T>, kPanelColumns<T>, pack<T>, multiply<T>};
}

}  // namespace

void add_matmul(Primitives* table) {
  table->f32_gemm = gemm_primitives_of<float>();
  table->f64_gemm = gemm_primitives_of<double>();
}

}  // namespace lazuli::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lazuli::cpu {
TableFiller matmul_primitives(InstructionSet set) { return LZ_FILLER_FOR(set, add_matmul); }
}  // namespace lazuli::cpu
#endif
