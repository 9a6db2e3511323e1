// A micro-kernel that leaves out the zeros of the left matrix. After a ReLU or dropout, half of the activations or more
// are 0, and so are their gradients.
//
// Each row has its zeros elsewhere, so a tile is a single row of twelve vectors, and every multiply-add loads its own
// vector of the right matrix. Only the first-level cache can feed that. So the depth is cut into slices, and all rows
// pass over one slice of the tile's columns while it is there:
//
//     for each tile of columns
//       for each slice of depth
//         for each row
//           for each bit k of the row's mask of nonzero elements
//             sums[row][v] += a[row, k] * b[k, v]
//
// The terms are added in the order of the dense micro-kernel, and a term of 0 changes no sum. The exception is 0 times
// infinity or NaN, so nothing is skipped in a slice of the right matrix that has such a value.
#include <algorithm>
#include <array>
#include <bit>

#include "lazuli/backends/cpu/simd/primitives.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "lazuli/backends/cpu/simd/zero_skipping.cc"
#include <hwy/foreach_target.h>

#include "lazuli/backends/cpu/simd/micro_kernel-inl.h"
#include "lazuli/backends/cpu/simd/transpose-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lazuli::cpu::HWY_NAMESPACE {

// Processors with other instruction sets often load fewer vectors in a cycle than they multiply.
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
namespace {

constexpr int64_t kTilePanels = kMaxVectorsOfRow / kPanelVectors;
/// A slice of a tile's columns takes 24 kB.
constexpr int64_t kSliceDepth = 512 / kLanes;

/// For each row, a bit for each step of one slice.
using Masks = std::array<uint64_t, kZeroSkippingRows>;

/// The steps of depth from `start` on.
struct Slice {
  int64_t start;
  int64_t depth;
};

HWY_INLINE uint64_t nonzero_lanes(Vector values) {
#if HWY_TARGET == HWY_AVX3
  return _mm512_cmp_ps_mask(values.raw, _mm512_setzero_ps(), _CMP_NEQ_UQ);
#else
  return static_cast<uint32_t>(_mm256_movemask_ps(_mm256_cmp_ps(values.raw, _mm256_setzero_ps(), _CMP_NEQ_UQ)));
#endif
}

/// How many of the `count` offsets follow the first without a gap, with that one.
int64_t count_adjacent(const int64_t* offsets, int64_t count) {
  int64_t length = 1;
  while (length < count && offsets[length] == offsets[0] + length) ++length;
  return length;
}

/// Finds the masks with vectors that run along the depth.
void find_masks_along_depth(const GemmBlock<float>& block, Slice slice, Masks& masks) {
  const int64_t* const depths = block.a_depths + slice.start;
  std::fill_n(masks.begin(), block.rows, 0);
  for (int64_t first = 0, length = 0; first < slice.depth; first += length) {
    length = count_adjacent(depths + first, slice.depth - first);
    const int64_t whole = length & -kLanes;
    for (int64_t row = 0; row < block.rows; ++row) {
      const float* const values = static_cast<const float*>(block.a) + block.a_rows[row] + depths[first];
      uint64_t mask = 0;
#pragma GCC unroll 8
      for (int64_t k = 0; k < kSliceDepth; k += kLanes) {
        if (k < whole) mask |= nonzero_lanes(load(values + k)) << k;
      }
      if (whole < length) mask |= nonzero_lanes(load_first(values + whole, length - whole)) << whole;
      masks[row] |= mask << first;
    }
  }
}

/// The same for a transposed matrix. A lane is then a row, and collects 32 bits of its mask at a time.
void find_masks_along_rows(const GemmBlock<float>& block, Slice slice, Masks& masks) {
  constexpr int64_t kLaneBits = 32;
  const hn::RebindToUnsigned<Floats> words;
  std::fill_n(masks.begin(), block.rows, 0);
  for (int64_t first = 0; first < slice.depth; first += kLaneBits) {
    const int64_t* const depths = block.a_depths + slice.start + first;
    for (int64_t row = 0; row < block.rows; row += kLanes) {
      const float* const values = static_cast<const float*>(block.a) + block.a_rows[row];
      const int64_t rows = std::min(kLanes, block.rows - row);
      auto bits = hn::Zero(words);
      for (int64_t k = std::min(kLaneBits, slice.depth - first) - 1; k >= 0; --k) {
        const auto zeros = hn::RebindMask(words, hn::Eq(load_first(values + depths[k], rows), splat(0)));
        bits = hn::Or(hn::Add(bits, bits), hn::IfThenZeroElse(zeros, hn::Set(words, 1)));
      }

      std::array<uint32_t, kLanes> lanes;
      hn::StoreU(bits, words, lanes.data());
      for (int64_t lane = 0; lane < rows; ++lane) masks[row + lane] |= uint64_t{lanes[lane]} << first;
    }
  }
}

/// The part of the right matrix that a tile of kVectors reads in one slice.
template <int kVectors>
class RightSlice {
 public:
  HWY_INLINE RightSlice(const GemmBlock<float>& block, Slice slice, int64_t first_panel) {
#pragma GCC unroll 6
    for (size_t i = 0; i < panels_.size(); ++i) {
      const float* start = static_cast<const float*>(block.b) + (first_panel + i) * block.b_panel_stride +
                           slice.start * kPanelColumns<float>;
      asm("" : "+r"(start));  // Keeps it in a register, where the compiler would add it up anew.
      panels_[i] = start;
    }
  }

  HWY_INLINE Vector at(int64_t k, int v) const {
    return load(panels_[v / kPanelVectors] + k * kPanelColumns<float> + v % kPanelVectors * kLanes);
  }

  /// This also brings it into the cache.
  HWY_INLINE bool is_finite(int64_t depth) const {
    std::array<Vector, kVectors> zeros;
    zeros.fill(splat(0));
    for (int64_t k = 0; k < depth; ++k) {
#pragma GCC unroll 12
      for (int v = 0; v < kVectors; ++v) zeros[v] = hn::MulAdd(splat(0), at(k, v), zeros[v]);
    }
#pragma GCC unroll 12
    for (int v = 1; v < kVectors; ++v) zeros[0] = hn::Add(zeros[0], zeros[v]);
    return nonzero_lanes(zeros[0]) == 0;
  }

 private:
  std::array<const float*, (kVectors + kPanelVectors - 1) / kPanelVectors> panels_;
};

/// Adds the terms of one slice to `sums`, which has a row of kVectors for each row of the block.
template <int kVectors>
void add_slice(const GemmBlock<float>& block, Slice slice, int64_t first_panel, const Masks& masks, float* sums) {
  const RightSlice<kVectors> right(block, slice, first_panel);
  const uint64_t never_skipped = right.is_finite(slice.depth) ? 0 : ~uint64_t{0} >> (64 - slice.depth);
  const int64_t* depths = block.a_depths + slice.start;

  for (int64_t row = 0; row < block.rows; ++row, sums += kVectors * kLanes) {
    std::array<Vector, kVectors> tile;
#pragma GCC unroll 12
    for (int v = 0; v < kVectors; ++v) tile[v] = slice.start == 0 ? splat(0) : load(sums + v * kLanes);

    const float* left = static_cast<const float*>(block.a) + block.a_rows[row];
    asm("" : "+r"(left), "+r"(depths));
    for (uint64_t mask = masks[row] | never_skipped; mask != 0; mask &= mask - 1) {
      const int64_t k = std::countr_zero(mask);
      const Vector factor = splat(load_unaligned(left + depths[k]));
#pragma GCC unroll 12
      for (int v = 0; v < kVectors; ++v) tile[v] = hn::MulAdd(factor, right.at(k, v), tile[v]);
    }

#pragma GCC unroll 12
    for (int v = 0; v < kVectors; ++v) store(tile[v], sums + v * kLanes);
  }
}

constexpr auto kSliceAdders = []<int... kIndices>(std::integer_sequence<int, kIndices...>) {
  return std::array{&add_slice<kIndices + 1>...};
}(std::make_integer_sequence<int, kMaxVectorsOfRow>());

/// Writes `count` finished sums to a line of C, which is a row or, if C is transposed, a column.
HWY_INLINE void store_line(const GemmBlock<float>& block, int64_t line, int64_t first, int64_t count,
                           const float* sums) {
  constexpr int64_t kLinesAhead = 8;
  float* const c = block.c + line * block.c_row_stride + first;
  for (int64_t i = 0; i < count; i += kMaxLanes) __builtin_prefetch(c + kLinesAhead * block.c_row_stride + i, 1);

  int64_t i = 0;
  if (block.addend == nullptr) {
    for (; i + kLanes <= count; i += kLanes) store(load(sums + i), c + i);
    return copy_short_rows(c + i, 0, sums + i, 0, 1, count - i);
  }
  const float* const addend = block.addend + line * block.addend_row_stride + first;
  for (; i + kLanes <= count; i += kLanes) store(hn::Add(load(sums + i), load(addend + i)), c + i);
  for (; i < count; ++i) c[i] = sums[i] + addend[i];
}

void store_tile(const GemmBlock<float>& block, int64_t column, int64_t width, const float* sums) {
  const int64_t columns = std::min(width, block.columns - block.missing_columns - column);
  if (!block.c_is_transposed) {
    for (int64_t row = 0; row < block.rows; ++row) store_line(block, row, column, columns, sums + row * width);
    return;
  }

  constexpr int64_t kLines = 8;
  std::array<float, kLines * kZeroSkippingRows> lines;
  for (int64_t first = 0; first < columns; first += kLines) {
    transpose(lines.data(), kZeroSkippingRows, {sums + first, width}, kLines, block.rows);
    for (int64_t i = 0; i < std::min(kLines, columns - first); ++i)
      store_line(block, column + first + i, 0, block.rows, &lines[i * kZeroSkippingRows]);
  }
}

void multiply_skipping_zeros(const GemmBlock<float>& block, float* scratch) {
  const int64_t slices = (block.depth + kSliceDepth - 1) / kSliceDepth;
  const int64_t slice_depth = std::min(kSliceDepth, (block.depth + slices * kLanes - 1) / (slices * kLanes) * kLanes);
  const auto slice_at = [&](int64_t i) {
    return Slice{i * slice_depth, std::min(slice_depth, block.depth - i * slice_depth)};
  };

  std::array<Masks, kBlockDepth / kSliceDepth> masks;
  const auto find_masks = block.a_is_transposed ? find_masks_along_rows : find_masks_along_depth;
  for (int64_t i = 0; i < slices; ++i) find_masks(block, slice_at(i), masks[i]);

  // The tiles are nearly equal, since a narrow one would wait for each multiply-add.
  constexpr int64_t kWidth = kPanelColumns<float>;
  const int64_t panels = (block.columns + kWidth - 1) / kWidth;
  const int64_t tiles = (panels + kTilePanels - 1) / kTilePanels;
  const int64_t tile_columns = (panels + tiles - 1) / tiles * kWidth;
  for (int64_t column = 0; column < block.columns; column += tile_columns) {
    const int64_t width = std::min(tile_columns, block.columns - column);
    for (int64_t i = 0; i < slices; ++i)
      kSliceAdders[width / kLanes - 1](block, slice_at(i), column / kWidth, masks[i], scratch);
    store_tile(block, column, width, scratch);
  }
}

}  // namespace

void add_zero_skipping(Primitives* table) { table->f32_gemm.multiply_skipping_zeros = multiply_skipping_zeros; }
#else
void add_zero_skipping(Primitives* /*table*/) {}
#endif

}  // namespace lazuli::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lazuli::cpu {
TableFiller zero_skipping_primitives(InstructionSet set) { return LZ_FILLER_FOR(set, add_zero_skipping); }
}  // namespace lazuli::cpu
#endif
