// The micro-kernel for floats, and the packing of its right matrix.
//
// A right matrix of 16 bits stays so in its panels, and is widened as it is loaded. If both matrices are bf16, one
// instruction multiplies two steps of depth.
#include <algorithm>
#include <array>
#include <cstring>

#include "lazuli/backends/cpu/simd/primitives.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "lazuli/backends/cpu/simd/matmul.cc"
#include <hwy/foreach_target.h>

#include "lazuli/backends/cpu/simd/micro_kernel-inl.h"
#include "lazuli/backends/cpu/simd/transpose-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lazuli::cpu::HWY_NAMESPACE {
namespace {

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
    auto bits = hn::BitCast(kInts, sums);  // Given the sums in their own type, GCC would store them in every step.
    asm("vdpbf16ps %2, %1, %0" : "+v"(bits.raw) : "v"(left.raw), "v"(right.raw));
    return hn::BitCast(kFloats, bits);
  }

  template <int kRows>
  static HWY_INLINE void copy_groups(const GemmBlock<float>& block, const LeftRows<kRows, Left>& left, Left* copy) {
    const auto step_at = [&](int64_t k) HWY_ATTR {
      if (k == block.depth) return _mm_setzero_si128();
      if (block.a_is_transposed) return _mm_maskz_loadu_epi16((1U << kRows) - 1, left.starts[0] + left.depths[k]);
      std::array<Left, kCopiedGroups> step{};
      for (int row = 0; row < kRows; ++row) step[row] = left.starts[row][left.depths[k]];
      return _mm_loadu_epi16(step.data());
    };
    for (int64_t k = 0; k < block.depth; k += 2) {
      const __m128i even = step_at(k);
      const __m128i odd = step_at(k + 1);
      _mm_storeu_epi16(copy + k * kCopiedGroups, _mm_unpacklo_epi16(even, odd));
      _mm_storeu_epi16(copy + (k + 1) * kCopiedGroups, _mm_unpackhi_epi16(even, odd));
    }
  }
};
#endif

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

    if (column_stride == 1) {
      const int64_t whole = count / kStep * kStep;
      for (int64_t i = 0; i < whole; i += kStep) {
        for (int64_t k = 0; k < depth; ++k)
          hn::StoreU(hn::LoadU(tag, from + k * depth_stride + i), tag, panel + k * kWidth + i);
      }
      copy_short_rows(panel + whole, kWidth, from + whole, depth_stride, depth, count - whole);
      continue;
    }
    if constexpr (std::same_as<T, float>) {
      if (depth_stride == 1) {
        transpose(panel, kWidth, {from, column_stride}, depth, count);
        continue;
      }
    }
    for (int64_t i = 0; i < count; ++i) {
      for (int64_t k = 0; k < depth; ++k)
        panel[k * kWidth + i] = load_unaligned(from + k * depth_stride + i * column_stride);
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
