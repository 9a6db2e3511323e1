// The GEMM micro-kernel, and the packing of its right matrix.
//
// The micro-kernel holds a tile of C in registers, usually 6 rows by one panel of 2 or 4 vectors. For each step of
// depth it loads one row of the panel, broadcasts one element of each left row, and does a multiply-add for each pair:
//
//     sums[row][v] += a[row, k] * b[k, v]
//
// The left rows stay in the first-level cache while the panels stream past them. Since they are read one element at a
// time, they may have any layout.
//
// A right matrix of 16 bits stays so in its panels, and is widened as it is loaded. If both matrices are bf16, one
// instruction multiplies two steps of depth, so each lane of a panel holds such a pair.
#include <algorithm>
#include <array>
#include <cstring>

#include "lazuli/backends/cpu/simd/primitives.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "lazuli/backends/cpu/simd/matmul.cc"
#include <hwy/foreach_target.h>

#include "lazuli/backends/cpu/simd/narrow-inl.h"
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

/// The types of a GEMM's sums and of its two matrices.
template <typename SumType, typename LeftType = SumType, typename RightType = SumType>
struct Operands {
  using Sum = SumType;
  using Left = LeftType;
  using Right = RightType;
  using Sums = hn::Vec<TagOf<Sum>>;
  static constexpr int64_t kDepthUnit = 1;

  static HWY_INLINE Sums load_right(const Right* from) {
    if constexpr (std::same_as<Right, Sum>) return hn::LoadU(TagOf<Sum>(), from);
    if constexpr (!std::same_as<Right, Sum>) return load_widened(from);
  }
  static HWY_INLINE Sums broadcast_left(const Left* from) { return hn::Set(TagOf<Sum>(), *from); }
  static HWY_INLINE Sums multiply_add(Sums left, Sums right, Sums sums) { return hn::MulAdd(left, right, sums); }
};

#if HWY_TARGET == HWY_AVX3
/// Its lanes hold the bits of two bf16.
struct Bf16Pairs : Operands<float, BFloat16, BFloat16> {
  static constexpr int64_t kDepthUnit = 2;

  static HWY_INLINE Vector load_right(const BFloat16* from) { return load(reinterpret_cast<const float*>(from)); }
  static HWY_INLINE Vector broadcast_left(const BFloat16* from) {
    float pair = 0;
    std::memcpy(&pair, from, sizeof pair);
    return splat(pair);
  }
  /// Highway has no target with this instruction, so the compiler would refuse its intrinsic here.
  static HWY_INLINE Vector multiply_add(Vector left, Vector right, Vector sums) {
    asm("vdpbf16ps %2, %1, %0" : "+v"(sums.raw) : "v"(left.raw), "v"(right.raw));
    return sums;
  }
};
#endif

/// The rows of the left matrix that a tile reads. Element (row, k) is starts[row][depths[k]].
template <int kRows, typename T>
struct LeftRows {
  /// The number of the first one in the block.
  int64_t first;
  std::array<const T*, kRows> starts;
  const int64_t* depths;
};

/// Tiles of at least this many rows spend long enough on each step of depth to prefetch a line beside it.
constexpr int kPrefetchingRows = 4;

constexpr int64_t kCacheLineBytes = 64;

/// Computes kRows by kVectors vectors of C, from `column` on. More than kPanelVectors vectors span several panels.
/// The loops over the tile are unrolled, so that the sums become registers.
template <typename Types, int kVectors, int kRows, typename T>
HWY_INLINE void multiply_tile(const GemmBlock<T>& block, const LeftRows<kRows, typename Types::Left>& left,
                              int64_t column) {
  const TagOf<T> tag;
  constexpr int64_t kStep = kLanesOf<T>;
  T* const c = block.c + left.first * block.c_row_stride + column;
  const int64_t c_row_stride = block.c_row_stride;
  std::array<std::array<hn::Vec<TagOf<T>>, kVectors>, kRows> sums;
#pragma GCC unroll 32
  for (int i = 0; i < kRows * kVectors; ++i) {
    sums[i / kVectors][i % kVectors] = hn::Zero(tag);
    // Each cache line of C is prefetched, so that it has arrived when the sums are stored.
    const bool starts_line = i % kVectors * kStep * sizeof(T) % kCacheLineBytes == 0;
    if (starts_line) __builtin_prefetch(c + i / kVectors * c_row_stride + i % kVectors * kStep, 1);
  }

  auto a = left.starts;
#pragma GCC unroll 8
  for (int row = 0; row < kRows; ++row) {
    asm("" : "+r"(a[row]));  // Keeps each row's start in a register, where the compiler would add it up anew.
  }

  const int64_t panel_stride = block.b_panel_stride;
  constexpr int64_t kUnit = Types::kDepthUnit;
  const int64_t first_of_panel = column / kPanelColumns<T> * panel_stride;
  const auto* b = static_cast<const Types::Right*>(block.b) + first_of_panel;
  const auto add_step = [&](int64_t k) HWY_ATTR __attribute__((always_inline)) {
    const int64_t depth = left.depths[k];
    std::array<hn::Vec<TagOf<T>>, kVectors> right;
#pragma GCC unroll 8
    for (int v = 0; v < kVectors; ++v) {
      right[v] = Types::load_right(b + v / kPanelVectors * panel_stride + v % kPanelVectors * kStep * kUnit);
    }
#pragma GCC unroll 8
    for (int row = 0; row < kRows; ++row) {
      const auto factor = Types::broadcast_left(a[row] + depth);
#pragma GCC unroll 8
      for (int v = 0; v < kVectors; ++v) sums[row][v] = Types::multiply_add(factor, right[v], sums[row][v]);
    }
    b += kUnit * block.b_depth_stride;
  };

  if (kRows >= kPrefetchingRows && kVectors == kPanelVectors && block.upcoming != nullptr) {
    // The tile's rows take their share of the same panel of the next block, a little in each step.
    const std::byte* next =
        block.upcoming + first_of_panel * int64_t{sizeof(*b)} + left.first * block.upcoming_bytes_per_row;
    const int64_t step =
        std::min(kCacheLineBytes, block.upcoming_bytes_per_row * kRows * kUnit / (block.depth + 1) + 1);
#pragma GCC unroll 4
    for (int64_t k = 0; k < block.depth; k += kUnit, next += step) {
      __builtin_prefetch(next, /*rw=*/0, /*locality=*/2);
      add_step(k);
    }
  } else {
#pragma GCC unroll 4
    for (int64_t k = 0; k < block.depth; k += kUnit) add_step(k);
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
template <typename Types, int kVectors, int kRows, typename T>
HWY_INLINE void multiply_columns(const GemmBlock<T>& block, const LeftRows<kRows, typename Types::Left>& left,
                                 int64_t column) {
  constexpr int64_t kWidth = kVectors * kLanesOf<T>;
  for (; column + kWidth <= block.columns; column += kWidth) multiply_tile<Types, kVectors>(block, left, column);
  if constexpr (kVectors > 1) {
    // Halve the size until it is within a panel, and then go down by one: 8, 4, 3, 2, 1.
    constexpr int kNextVectors = std::min(kVectors - 1, std::max(kVectors / 2, kPanelVectors - 1));
    multiply_columns<Types, kNextVectors>(block, left, column);
  }
}

/// Whether the micro-kernel can read the left matrix where it lies. Pairs have to be whole, and side by side.
template <typename Types, typename T>
bool reads_left_in_place(const GemmBlock<T>& block) {
  if constexpr (Types::kDepthUnit == 1) return !block.a_is_transposed;
  for (int64_t k = 0; k < block.depth; k += 2) {
    if (k + 1 == block.depth || block.a_depths[k + 1] != block.a_depths[k] + 1) return false;
  }
  return true;
}

/// A copy of pairs has room for this many rows, whatever the tile takes.
constexpr int kCopiedPairs = 8;

/// Copies the rows of a tile to a dense [depth, kRows], or if they are read in pairs to [depth / 2, kCopiedPairs, 2].
template <typename Types, int kRows, typename T, typename Left>
HWY_INLINE void copy_left(const GemmBlock<T>& block, const LeftRows<kRows, Left>& left, Left* copy) {
  if constexpr (Types::kDepthUnit == 1) {
#pragma GCC unroll 4
    for (int64_t k = 0; k < block.depth; ++k)
      std::memcpy(copy + k * kRows, left.starts[0] + left.depths[k], kRows * sizeof(T));
  } else {
#if HWY_TARGET == HWY_AVX3
    const auto step_at = [&](int64_t k) HWY_ATTR {
      if (k == block.depth) return _mm_setzero_si128();
      if (block.a_is_transposed) return _mm_maskz_loadu_epi16((1U << kRows) - 1, left.starts[0] + left.depths[k]);
      std::array<Left, kCopiedPairs> step{};
      for (int row = 0; row < kRows; ++row) step[row] = left.starts[row][left.depths[k]];
      return _mm_loadu_epi16(step.data());
    };
    for (int64_t k = 0; k < block.depth; k += 2) {
      const __m128i even = step_at(k);
      const __m128i odd = step_at(k + 1);
      _mm_storeu_epi16(copy + k * kCopiedPairs, _mm_unpacklo_epi16(even, odd));
      _mm_storeu_epi16(copy + (k + 1) * kCopiedPairs, _mm_unpackhi_epi16(even, odd));
    }
#endif
  }
}

/// Takes kRows rows at a time while there are as many, and hands the rest to the next smaller size.
template <typename Types, int kRows, typename T>
void multiply_rows(const GemmBlock<T>& block, int64_t first, bool is_in_place) {
  using Left = Types::Left;
  // Fewer rows take more vectors. It needs eight independent sums to hide the latency of a multiply-add.
  constexpr int kVectors = kRows == 8 ? 1 : std::max(kPanelVectors, 8 / kRows);

  // The offsets into a copy of the rows are always these.
  constexpr int kCopiedRows = Types::kDepthUnit == 1 ? kRows : kCopiedPairs;
  static constexpr std::array<int64_t, kBlockDepth> kCopiedDepths = [] {
    std::array<int64_t, kBlockDepth> depths{};
    for (int64_t k = 0; k < kBlockDepth; ++k) depths[k] = k * kCopiedRows;
    return depths;
  }();
  std::array<Left, kBlockDepth * kCopiedRows> copy;

  for (; first + kRows <= block.rows; first += kRows) {
    LeftRows<kRows, Left> left = {first, {}, block.a_depths};
    for (int row = 0; row < kRows; ++row)
      left.starts[row] = static_cast<const Left*>(block.a) + block.a_rows[first + row];
    if (!is_in_place) {
      copy_left<Types>(block, left, copy.data());
      for (int row = 0; row < kRows; ++row) left.starts[row] = &copy[row * Types::kDepthUnit];
      left.depths = kCopiedDepths.data();
    }
    multiply_columns<Types, kVectors>(block, left, 0);
  }

  if constexpr (kRows > 1) {
    if (first < block.rows) multiply_rows<Types, (kRows > 4 ? 4 : kRows / 2)>(block, first, is_in_place);
  }
}

template <typename Types, typename T>
void multiply(const GemmBlock<T>& block) {
  const bool is_in_place = reads_left_in_place<Types>(block);
  // With a single vector of columns, only more rows can give eight sums.
  if (block.columns == kLanesOf<T>) {
    multiply_rows<Types, 8>(block, 0, is_in_place);
  } else {
    multiply_rows<Types, 6>(block, 0, is_in_place);
  }
}

/// For elements of type T, whose sums are of type Sum.
template <typename Sum, typename T>
void pack(void* panels, int64_t panel_stride, int64_t out_depth, const void* matrix, int64_t depth_stride,
          int64_t column_stride, int64_t depth, int64_t columns) {
  const hn::Rebind<T, TagOf<Sum>> tag;
  constexpr int64_t kStep = kLanesOf<Sum>;
  constexpr int64_t kWidth = kPanelColumns<Sum>;
  T* const out = static_cast<T*>(panels) + out_depth * kWidth;
  const T* const in = static_cast<const T*>(matrix);

  // Whole panels of adjacent columns are copied a vector at a time.
  const int64_t whole_panels = column_stride == 1 ? columns / kWidth : 0;
  for (int64_t k = 0; k < depth; ++k) {
    for (int64_t panel = 0; panel < whole_panels; ++panel) {
#pragma GCC unroll 4
      for (int64_t i = 0; i < kWidth; i += kStep) {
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
    if (count % kStep != 0) {
      const int64_t last_vector = count / kStep * kStep;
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

#if HWY_TARGET == HWY_AVX3
/// Packs one panel of `columns` for Bf16Pairs, from an even step of depth on. A last step without a partner gets a 0.
void pack_pairs_of_panel(uint16_t* out, const uint16_t* in, int64_t depth_stride, int64_t column_stride, int64_t depth,
                         int64_t columns) {
  constexpr int64_t kWidth = kPanelColumns<float>;
  int64_t k = 0;
  if (depth_stride == 1 && column_stride % 2 == 0 && columns % kLanes == 0) {
    // The pairs are side by side already, and can be moved as floats.
    transpose(reinterpret_cast<float*>(out), kWidth, {reinterpret_cast<const float*>(in), column_stride / 2}, depth / 2,
              columns);
    k = depth / 2 * 2;
  }

  for (; k < depth; k += 2) {
    for (int64_t first = 0; first < columns; first += kLanes) {
      const int64_t count = std::min(kLanes, columns - first);
      const auto step_at = [&](int64_t step) HWY_ATTR {
        if (step == depth) return _mm256_setzero_si256();
        const uint16_t* const from = in + step * depth_stride + first * column_stride;
        if (column_stride == 1) return _mm256_maskz_loadu_epi16((1U << count) - 1, from);
        std::array<uint16_t, kLanes> gathered{};
        for (int64_t i = 0; i < count; ++i) gathered[i] = from[i * column_stride];
        return _mm256_loadu_epi16(gathered.data());
      };
      const __m512i odd = _mm512_slli_epi32(_mm512_cvtepu16_epi32(step_at(k + 1)), 16);
      _mm512_storeu_si512(out + k * kWidth + 2 * first, _mm512_or_si512(_mm512_cvtepu16_epi32(step_at(k)), odd));
    }
  }
}

void pack_pairs(void* panels, int64_t panel_stride, int64_t out_depth, const void* matrix, int64_t depth_stride,
                int64_t column_stride, int64_t depth, int64_t columns) {
  constexpr int64_t kWidth = kPanelColumns<float>;
  const int64_t odd = out_depth % 2;
  for (int64_t first = 0; first < columns; first += kWidth) {
    uint16_t* const out = static_cast<uint16_t*>(panels) + first / kWidth * panel_stride + (out_depth - odd) * kWidth;
    const uint16_t* const in = static_cast<const uint16_t*>(matrix) + first * column_stride;
    const int64_t count = std::min(kWidth, columns - first);

    // The first step may complete the last pair of an earlier call.
    for (int64_t i = 0; odd != 0 && i < count; ++i) out[2 * i + 1] = in[i * column_stride];
    pack_pairs_of_panel(out + 2 * odd * kWidth, in + odd * depth_stride, depth_stride, column_stride, depth - odd,
                        count);
  }
}
#endif

/// `Bits` is the type in which the elements of the right matrix are moved.
template <typename Types, typename Bits = Types::Right, typename T = Types::Sum>
GemmPrimitives<T> gemm_primitives_of() {
  return {kLanesOf<T>, kPanelColumns<T>, Types::kDepthUnit, pack<T, Bits>, multiply<Types, T>};
}

}  // namespace

void add_matmul(Primitives* table) {
  table->f32_gemm = gemm_primitives_of<Operands<float>>();
  table->f64_gemm = gemm_primitives_of<Operands<double>>();
  table->f16_weights_gemm = gemm_primitives_of<Operands<float, float, Float16>, uint16_t>();
  table->bf16_weights_gemm = gemm_primitives_of<Operands<float, float, BFloat16>, uint16_t>();
#if HWY_TARGET == HWY_AVX3
  table->bf16_gemm = gemm_primitives_of<Bf16Pairs, uint16_t>();
  table->bf16_gemm.pack = pack_pairs;
#endif
}

}  // namespace lazuli::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lazuli::cpu {
TableFiller matmul_primitives(InstructionSet set) { return LZ_FILLER_FOR(set, add_matmul); }
}  // namespace lazuli::cpu
#endif
