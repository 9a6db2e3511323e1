// The micro-kernel for a left matrix of u8 and a right one of i8. Each lane holds four steps of depth, and the sums are
// exact i32, in the bits of floats.
#include <algorithm>
#include <array>
#include <cstring>

#include "lazuli/backends/cpu/simd/primitives.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "lazuli/backends/cpu/simd/byte_matmul.cc"
#include <hwy/foreach_target.h>

#include "lazuli/backends/cpu/simd/micro_kernel-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lazuli::cpu::HWY_NAMESPACE {
namespace {

constexpr int64_t kQuad = 4;

using Ints = hn::Vec<decltype(kInts)>;

/// Where a multiply-add is assembly, it gets the sums as Ints. Given them in their own type, GCC would also store them
/// in every step.
struct ByteQuads : Operands<float, uint8_t, int8_t> {
  static constexpr int64_t kDepthUnit = kQuad;

  static HWY_INLINE Ints load_quads(const int8_t* from) {
    return hn::LoadU(kInts, reinterpret_cast<const int32_t*>(from));
  }
  static HWY_INLINE Ints broadcast_quad(const uint8_t* from) {
    return hn::Set(kInts, load_unaligned(reinterpret_cast<const int32_t*>(from)));
  }
  static HWY_INLINE Vector add(Vector first, Vector second) { return add_ints(first, hn::BitCast(kInts, second)); }
  static HWY_INLINE Vector add_ints(Vector sums, Ints terms) {
    return hn::BitCast(kFloats, hn::Add(hn::BitCast(kInts, sums), terms));
  }

  template <int kRows>
  static HWY_INLINE void copy_groups(const GemmBlock<float>& block, const LeftRows<kRows, Left>& left, Left* copy) {
    for (int64_t first = 0; first < block.depth; first += kQuad) {
      Left* const quads = copy + first * kCopiedGroups;
      std::memset(quads, 0, kRows * kQuad);
      for (int64_t k = first; k < std::min(first + kQuad, block.depth); ++k) {
        for (int row = 0; row < kRows; ++row) quads[row * kQuad + k - first] = left.starts[row][left.depths[k]];
      }
    }
  }
};

#if HWY_ARCH_X86 && HWY_TARGET <= HWY_SSSE3
constexpr hn::Repartition<int16_t, Floats> kShorts{};
constexpr hn::Repartition<uint8_t, Floats> kBytes{};
using Shorts = hn::Vec<decltype(kShorts)>;

using ShortArray = std::array<int16_t, 2 * kLanes>;
alignas(Shorts) constexpr ShortArray kOnes = [] {
  ShortArray ones;
  ones.fill(1);
  return ones;
}();

/// Adds both i16 of each lane to its sum. It is written out because the compiler would put the additions off, and run
/// out of registers. The tile leaves none for the ones either.
HWY_INLINE Vector add_pairs(Shorts pairs, Vector sums) {
  Ints total = hn::BitCast(kInts, sums);
  if constexpr (HWY_TARGET <= HWY_AVX2) {
    asm("vpmaddwd %2, %1, %1; vpaddd %1, %0, %0" : "+v"(total.raw), "+v"(pairs.raw) : "m"(kOnes));
  } else {
    asm("pmaddwd %2, %1; paddd %1, %0" : "+x"(total.raw), "+x"(pairs.raw) : "m"(kOnes));
  }
  return hn::BitCast(kFloats, total);
}

/// x86's older instruction for bytes adds two products in 16 bits, and saturates. That cannot happen if no element of
/// the right matrix is above this in magnitude, which is how models are quantised for such processors.
constexpr int kMaxSmallWeight = 64;

struct SmallQuads : ByteQuads {
  static HWY_INLINE Ints load_right(const int8_t* from) { return load_quads(from); }
  static HWY_INLINE Ints broadcast_left(const uint8_t* from) { return broadcast_quad(from); }
  static HWY_INLINE Vector multiply_add(Ints left, Ints right, Vector sums) {
#if HWY_TARGET == HWY_AVX3
    const Shorts pairs = {_mm512_maddubs_epi16(left.raw, right.raw)};
#elif HWY_TARGET == HWY_AVX2
    const Shorts pairs = {_mm256_maddubs_epi16(left.raw, right.raw)};
#else
    const Shorts pairs = {_mm_maddubs_epi16(left.raw, right.raw)};
#endif
    return add_pairs(pairs, sums);
  }
};

/// For any right matrix, the even and the odd steps are widened, and multiplied as pairs of i16.
struct WidenedQuads : ByteQuads {
  /// Each operand takes two registers.
  static constexpr int kTileRows = 4;

  struct Halves {
    Shorts even;
    Shorts odd;
  };

  static HWY_INLINE Halves load_right(const int8_t* from) {
    const Shorts pairs = hn::BitCast(kShorts, load_quads(from));
    return {hn::ShiftRight<8>(hn::ShiftLeft<8>(pairs)), hn::ShiftRight<8>(pairs)};
  }
  static HWY_INLINE Halves broadcast_left(const uint8_t* from) {
    const auto pairs = hn::BitCast(hn::RebindToUnsigned<decltype(kShorts)>(), broadcast_quad(from));
    return {hn::And(hn::BitCast(kShorts, pairs), hn::Set(kShorts, 0xff)),
            hn::BitCast(kShorts, hn::ShiftRight<8>(pairs))};
  }
  static HWY_INLINE Vector multiply_add(Halves left, Halves right, Vector sums) {
    Ints unused = hn::Zero(kInts);  // On x86 the first sum takes both products of a pair.
    const Ints evens = hn::ReorderWidenMulAccumulate(kInts, left.even, right.even, hn::BitCast(kInts, sums), unused);
    Ints total = hn::ReorderWidenMulAccumulate(kInts, left.odd, right.odd, evens, unused);
    asm("" : "+v"(total.raw));  // As in add_pairs.
    return hn::BitCast(kFloats, total);
  }
};

bool has_small_right_matrix(const GemmBlock<float>& block) {
  constexpr int64_t kWidth = kPanelColumns<float>;
  const hn::RebindToSigned<decltype(kBytes)> signed_bytes;
  auto largest = hn::Zero(kBytes);
  for (int64_t column = 0; column < block.columns; column += kLanes) {
    const int8_t* const quads =
        static_cast<const int8_t*>(block.b) + column / kWidth * block.b_panel_stride + column % kWidth * kQuad;
#pragma GCC unroll 4
    for (int64_t k = 0; k < block.depth; k += kQuad)
      largest =
          hn::Max(largest, hn::BitCast(kBytes, hn::Abs(hn::LoadU(signed_bytes, quads + k * block.b_depth_stride))));
    if (!hn::AllFalse(kBytes, hn::Gt(largest, hn::Set(kBytes, kMaxSmallWeight)))) return false;
  }
  return true;
}

void multiply_bytes(const GemmBlock<float>& block) {
  // A few rows do not repay looking at the right matrix.
  if (block.rows > 2 && !block.has_small_weights) block.has_small_weights = has_small_right_matrix(block);
  if (block.has_small_weights.value_or(false)) return multiply<SmallQuads>(block);
  multiply<WidenedQuads>(block);
}
#else
struct WidenedQuads : ByteQuads {
  static HWY_INLINE Ints load_right(const int8_t* from) { return load_quads(from); }
  static HWY_INLINE Ints broadcast_left(const uint8_t* from) { return broadcast_quad(from); }

  template <int kStep>
  static HWY_INLINE Ints product(Ints left, Ints right) {
    const Ints unsigned_byte = hn::And(hn::ShiftRight<8 * kStep>(left), hn::Set(kInts, 0xff));
    return hn::Mul(unsigned_byte, hn::ShiftRight<24>(hn::ShiftLeft<24 - 8 * kStep>(right)));
  }
  static HWY_INLINE Vector multiply_add(Ints left, Ints right, Vector sums) {
    return add_ints(add_ints(sums, hn::Add(product<0>(left, right), product<1>(left, right))),
                    hn::Add(product<2>(left, right), product<3>(left, right)));
  }
};

void multiply_bytes(const GemmBlock<float>& block) { multiply<WidenedQuads>(block); }
#endif

#if HWY_TARGET == HWY_AVX3
struct VnniQuads : ByteQuads {
  static HWY_INLINE Ints load_right(const int8_t* from) { return load_quads(from); }
  static HWY_INLINE Ints broadcast_left(const uint8_t* from) { return broadcast_quad(from); }
  /// The target lacks this instruction, so the compiler would refuse its intrinsic here.
  static HWY_INLINE Vector multiply_add(Ints left, Ints right, Vector sums) {
    Ints total = hn::BitCast(kInts, sums);
    asm("vpdpbusd %2, %1, %0" : "+v"(total.raw) : "v"(left.raw), "v"(right.raw));
    return hn::BitCast(kFloats, total);
  }
};
#endif

/// It leaves the padding as it is. The left matrix has zeros for the steps beyond the depth, and the sums of columns
/// beyond the last are not read.
void pack_quads(void* panels, int64_t panel_stride, int64_t out_depth, const void* matrix, int64_t depth_stride,
                int64_t column_stride, int64_t depth, int64_t columns) {
  constexpr int64_t kWidth = kPanelColumns<float>;
  for (int64_t first = 0; first < columns; first += kWidth) {
    const int64_t count = std::min(kWidth, columns - first);
    for (int64_t k = 0; k < depth;) {
      const int64_t step = out_depth + k;
      auto* const out = static_cast<uint8_t*>(panels) + first / kWidth * panel_stride + (step - step % kQuad) * kWidth;
      const auto* const in = static_cast<const uint8_t*>(matrix) + first * column_stride + k * depth_stride;

      const bool is_whole = step % kQuad == 0 && k + kQuad <= depth;
      if (is_whole && depth_stride == 1) {
        for (int64_t i = 0; i < count; ++i) std::memcpy(out + i * kQuad, in + i * column_stride, kQuad);
        k += kQuad;
      } else {
        for (int64_t i = 0; i < count; ++i) out[i * kQuad + step % kQuad] = in[i * column_stride];
        ++k;
      }
    }
  }
}

}  // namespace

void add_byte_matmul(Primitives* table) {
  table->byte_gemm = {kLanes, kPanelColumns<float>, kQuad, pack_quads, multiply_bytes};
#if HWY_TARGET == HWY_AVX3
  table->vnni_byte_gemm = {kLanes, kPanelColumns<float>, kQuad, pack_quads, multiply<VnniQuads, float>};
#endif
}

}  // namespace lazuli::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lazuli::cpu {
TableFiller byte_matmul_primitives(InstructionSet set) { return LZ_FILLER_FOR(set, add_byte_matmul); }
}  // namespace lazuli::cpu
#endif
