// The matmul micro-kernel, which holds a few rows of the product in registers, and the packing of its right-hand
// matrix. The left-hand rows stay in the first-level cache while the right-hand panels stream past them. They are read
// one broadcast element at a time, so their layout is free.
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

/// Six rows of this many vectors leave just enough registers for the operands, of 32 or of 16.
constexpr int kPanelVectors = HWY_TARGET == HWY_AVX3 || HWY_ARCH_ARM_A64 ? 4 : 2;

template <typename T>
using TagOf = hn::CappedTag<T, kMaxLanes * sizeof(float) / sizeof(T)>;
template <typename T>
constexpr int64_t kLanesOf = hn::MaxLanes(TagOf<T>());

template <typename T>
constexpr int64_t kPanelColumns = kPanelVectors * kLanesOf<T>;

template <int kRows, typename T>
struct LeftRows {
  int64_t first;
  std::array<const T*, kRows> starts;
  const int64_t* depths;
};

/// More than kPanelVectors vectors span several panels.
template <int kVectors, int kRows, typename T>
HWY_INLINE void multiply_tile(const BlockProduct<T>& product, const LeftRows<kRows, T>& left, int64_t column) {
  const TagOf<T> tag;
  constexpr int64_t kStep = kLanesOf<T>;
  T* const c = product.c + left.first * product.c_row_stride + column;
  const int64_t c_row_stride = product.c_row_stride;
  std::array<std::array<hn::Vec<TagOf<T>>, kVectors>, kRows> sums;
#pragma GCC unroll 32
  for (int i = 0; i < kRows * kVectors; ++i) {
    sums[i / kVectors][i % kVectors] = hn::Zero(tag);
    // The tile's place in c arrives while the sums are taken.
    if (i % kVectors * kStep * sizeof(T) % 64 == 0)
      __builtin_prefetch(c + i / kVectors * c_row_stride + i % kVectors * kStep, 1);
  }

  std::array<const T*, kRows> a = left.starts;
#pragma GCC unroll 8
  for (int row = 0; row < kRows; ++row) {
    asm("" : "+r"(a[row]));  // Keeps each row's start in a register, where the compiler would add it up anew.
  }
  const int64_t panel_stride = product.b_panel_stride;
  const T* b = product.b + column / kPanelColumns<T> * panel_stride;
#pragma GCC unroll 4
  for (int64_t k = 0; k < product.depth; ++k, b += product.b_depth_stride) {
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

  if (product.addend != nullptr) {
    const int64_t stride = product.addend_row_stride;
    const T* const addend = product.addend + left.first * stride + column;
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
HWY_INLINE void multiply_columns(const BlockProduct<T>& product, const LeftRows<kRows, T>& left, int64_t column) {
  constexpr int64_t kWidth = kVectors * kLanesOf<T>;
  for (; column + kWidth <= product.columns; column += kWidth) multiply_tile<kVectors>(product, left, column);
  if constexpr (kVectors > 1)
    multiply_columns<std::min(kVectors - 1, std::max(kVectors / 2, kPanelVectors - 1))>(product, left, column);
}

/// Takes kRows rows at a time while there are as many, and hands the rest to the next smaller size.
template <int kRows, typename T>
void multiply_rows(const BlockProduct<T>& product, int64_t first) {
  // Each size keeps at least eight independent sums in flight.
  constexpr int kVectors = kRows == 8 ? 1 : std::max(kPanelVectors, 8 / kRows);
  static constexpr std::array<int64_t, kBlockDepth> kCopiedDepths = [] {
    std::array<int64_t, kBlockDepth> depths{};
    for (int64_t k = 0; k < kBlockDepth; ++k) depths[k] = k * kRows;
    return depths;
  }();
  std::array<T, kBlockDepth * kRows> copy;
  for (; first + kRows <= product.rows; first += kRows) {
    LeftRows<kRows, T> left = {first, {}, product.a_depths};
    for (int row = 0; row < kRows; ++row) left.starts[row] = product.a + product.a_rows[first + row];
    if (product.a_is_transposed) {
#pragma GCC unroll 4
      for (int64_t k = 0; k < product.depth; ++k) {
        std::memcpy(&copy[k * kRows], left.starts[0] + left.depths[k], kRows * sizeof(T));
      }
      for (int row = 0; row < kRows; ++row) left.starts[row] = &copy[row];
      left.depths = kCopiedDepths.data();
    }
    multiply_columns<kVectors>(product, left, 0);
  }
  if constexpr (kRows > 1) {
    if (first < product.rows) multiply_rows<(kRows > 4 ? 4 : kRows / 2)>(product, first);
  }
}

template <typename T>
void multiply(const BlockProduct<T>& product) {
  product.columns == kLanesOf<T> ? multiply_rows<8>(product, 0) : multiply_rows<6>(product, 0);
}

template <typename T>
void pack(T* out, int64_t panel_stride, const T* in, int64_t depth_stride, int64_t column_stride, int64_t depth,
          int64_t columns) {
  const TagOf<T> tag;
  constexpr int64_t kWidth = kPanelColumns<T>;
  const int64_t whole = column_stride == 1 ? columns / kWidth : 0;
  for (int64_t k = 0; k < depth; ++k) {
    for (int64_t panel = 0; panel < whole; ++panel) {
#pragma GCC unroll 4
      for (int64_t i = 0; i < kWidth; i += kLanesOf<T>) {
        hn::StoreU(hn::LoadU(tag, in + k * depth_stride + panel * kWidth + i), tag,
                   out + panel * panel_stride + k * kWidth + i);
      }
    }
  }
  for (int64_t first = whole * kWidth; first < columns; first += kWidth) {
    T* const panel = out + first / kWidth * panel_stride;
    const T* const from = in + first * column_stride;
    const int64_t count = std::min(kWidth, columns - first);
    for (int64_t k = 0; count % kLanesOf<T> != 0 && k < depth; ++k) {
      hn::StoreU(hn::Zero(tag), tag, panel + k * kWidth + count / kLanesOf<T> * kLanesOf<T>);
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
ProductPrimitives<T> products_of() {
  return {kLanesOf<T>, kPanelColumns<T>, pack<T>, multiply<T>};
}

}  // namespace

void add_matmul(Primitives* table) {
  table->f32_products = products_of<float>();
  table->f64_products = products_of<double>();
}

}  // namespace lazuli::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lazuli::cpu {
TableFiller matmul_primitives(InstructionSet set) { return LZ_FILLER_FOR(set, add_matmul); }
}  // namespace lazuli::cpu
#endif
