// The GEMM micro-kernel.
//
// The micro-kernel holds a tile of C in registers, usually 6 rows by one panel of 2 or 4 vectors. For each step of
// depth it loads one row of the panel, broadcasts one element of each left row, and does a multiply-add for each pair:
//
//     sums[row][v] += a[row, k] * b[k, v]
//
// The left rows stay in the first-level cache while the panels stream past them. Since they are read one element at a
// time, they may have any layout.
//
// Where one instruction multiplies several steps of depth, each lane of a panel holds such a group.
//
// This header is read once for each instruction set, hence the guard that toggles.
#if defined(LAZULI_MICRO_KERNEL_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef LAZULI_MICRO_KERNEL_INL_H_
#undef LAZULI_MICRO_KERNEL_INL_H_
#else
#define LAZULI_MICRO_KERNEL_INL_H_
#endif

#include <algorithm>
#include <array>
#include <cstring>

#include "lazuli/backends/cpu/simd/narrow-inl.h"
#include "lazuli/base/unaligned.h"

HWY_BEFORE_NAMESPACE();
namespace lazuli::cpu::HWY_NAMESPACE {

/// The sums of six rows of this many vectors leave just enough registers for the operands, whether there are 32 or 16.
constexpr int kPanelVectors = HWY_TARGET == HWY_AVX3 || HWY_ARCH_ARM_A64 ? 4 : 2;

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
  static constexpr int kTileRows = 6;

  static HWY_INLINE Sums load_right(const Right* from) {
    if constexpr (std::same_as<Right, Sum>) return hn::LoadU(TagOf<Sum>(), from);
    if constexpr (!std::same_as<Right, Sum>) return load_widened(from);
  }
  static HWY_INLINE Sums broadcast_left(const Left* from) { return hn::Set(TagOf<Sum>(), load_unaligned(from)); }
  static HWY_INLINE Sums multiply_add(Sums left, Sums right, Sums sums) { return hn::MulAdd(left, right, sums); }
  static HWY_INLINE Sums add(Sums first, Sums second) { return hn::Add(first, second); }
};

/// The rows of the left matrix that a tile reads. Element (row, k) is starts[row][depths[k]].
template <int kRows, typename T>
struct LeftRows {
  /// The number of the first one in the block.
  int64_t first;
  std::array<const T*, kRows> starts;
  const int64_t* depths;
  /// How much of GemmBlock::upcoming they prefetch.
  int64_t upcoming_bytes_per_step;
};

/// Tiles of at least this many rows spend long enough on each step of depth to prefetch a line beside it.
constexpr int kPrefetchingRows = 4;

constexpr int64_t kCacheLineBytes = 64;

/// The widest tile of a single row.
constexpr int kMaxVectorsOfRow = 12;

/// copy_short_rows, kept out of the many instances of multiply_tile.
template <typename T>
HWY_NOINLINE void copy_edge(T* out, int64_t out_stride, const T* in, int64_t in_stride, int64_t rows, int64_t columns) {
  copy_short_rows(out, out_stride, in, in_stride, rows, columns);
}

/// Computes kRows by kVectors vectors of C, from `column` on. More than kPanelVectors vectors span several panels.
/// The loops over the tile are unrolled, so that the sums become registers.
template <typename Types, int kVectors, int kRows, typename T>
HWY_INLINE void multiply_tile(const GemmBlock<T>& block, const LeftRows<kRows, typename Types::Left>& left,
                              int64_t column) {
  const TagOf<T> tag;
  constexpr int64_t kStep = kLanesOf<T>;
  T* const c = block.c + left.first * block.c_row_stride + column;
  const int64_t c_row_stride = block.c_row_stride;
  const T* const addend =
      block.addend == nullptr ? nullptr : block.addend + left.first * block.addend_row_stride + column;

  // If the last vector of each row is ragged, it passes through `edge`, both as an addend and as a sum.
  constexpr int64_t kLast = (kVectors - 1) * kStep;
  const bool is_ragged = block.missing_columns > 0 && column + kLast + kStep == block.columns;
  const int64_t edge_addend_stride = block.addend_row_stride == 0 ? 0 : kStep;
  std::array<T, kRows * kStep> edge;
  if (is_ragged && addend != nullptr) {
#pragma GCC unroll 8
    for (int row = 0; row < kRows; ++row) hn::StoreU(hn::Zero(tag), tag, &edge[row * kStep]);
    copy_edge(edge.data(), kStep, addend + kLast, block.addend_row_stride, edge_addend_stride == 0 ? 1 : kRows,
              kStep - block.missing_columns);
  }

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
    std::array<decltype(Types::load_right(b)), kVectors> right;
#pragma GCC unroll 12
    for (int v = 0; v < kVectors; ++v) {
      right[v] = Types::load_right(b + v / kPanelVectors * panel_stride + v % kPanelVectors * kStep * kUnit);
    }
#pragma GCC unroll 8
    for (int row = 0; row < kRows; ++row) {
      const auto factor = Types::broadcast_left(a[row] + depth);
#pragma GCC unroll 12
      for (int v = 0; v < kVectors; ++v) sums[row][v] = Types::multiply_add(factor, right[v], sums[row][v]);
    }
    b += kUnit * block.b_depth_stride;
  };

  if (kRows >= kPrefetchingRows && kVectors == kPanelVectors && block.upcoming != nullptr) {
    const std::byte* next =
        block.upcoming + first_of_panel * int64_t{sizeof(*b)} + left.first * block.upcoming_bytes_per_row;
    const int64_t step = left.upcoming_bytes_per_step;
#pragma GCC unroll 4
    for (int64_t k = 0; k < block.depth; k += kUnit, next += step) {
      __builtin_prefetch(next, /*rw=*/0, /*locality=*/2);
      add_step(k);
    }
  } else {
#pragma GCC unroll 4
    for (int64_t k = 0; k < block.depth; k += kUnit) add_step(k);
  }

  if (addend != nullptr) {
    const int64_t stride = block.addend_row_stride;
    const T* const last = is_ragged ? edge.data() : addend + kLast;
    const int64_t last_stride = is_ragged ? edge_addend_stride : stride;
#pragma GCC unroll 32
    for (int i = 0; i < kRows * kVectors; ++i) {
      const int row = i / kVectors;
      const int v = i % kVectors;
      const T* const from = v == kVectors - 1 ? last + row * last_stride : addend + row * stride + v * kStep;
      sums[row][v] = Types::add(sums[row][v], hn::LoadU(tag, from));
    }
  }

  T* const last = is_ragged ? edge.data() : c + kLast;
  const int64_t last_stride = is_ragged ? kStep : c_row_stride;
#pragma GCC unroll 32
  for (int i = 0; i < kRows * kVectors; ++i) {
    const int row = i / kVectors;
    const int v = i % kVectors;
    hn::StoreU(sums[row][v], tag, v == kVectors - 1 ? last + row * last_stride : c + row * c_row_stride + v * kStep);
  }
  if (is_ragged) copy_edge(c + kLast, c_row_stride, edge.data(), kStep, kRows, kStep - block.missing_columns);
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

/// The same for a single row, whose time goes into waiting for each multiply-add unless a tile has eight vectors. So
/// its last tile takes all that are left, up to kVectors.
template <typename Types, int kVectors, typename T>
HWY_INLINE void multiply_single_row(const GemmBlock<T>& block, const LeftRows<1, typename Types::Left>& left,
                                    int64_t column) {
  const auto vectors_left = [&] { return (block.columns - column) / kLanesOf<T>; };
  if constexpr (kVectors == kMaxVectorsOfRow) {
    for (; vectors_left() > kVectors; column += 8 * kLanesOf<T>) multiply_tile<Types, 8>(block, left, column);
  }
  if (vectors_left() == kVectors) return multiply_tile<Types, kVectors>(block, left, column);
  if constexpr (kVectors > 1) multiply_single_row<Types, kVectors - 1>(block, left, column);
}

/// Whether the micro-kernel can read the left matrix where it lies. Groups have to be whole, and side by side.
template <typename Types, typename T>
bool reads_left_in_place(const GemmBlock<T>& block) {
  constexpr int64_t kUnit = Types::kDepthUnit;
  if constexpr (kUnit == 1) return !block.a_is_transposed;
  if (block.depth % kUnit != 0) return false;
  int64_t gaps = 0;
  for (int64_t first = 0; first < block.depth; first += kUnit) {
    for (int64_t k = 1; k < kUnit; ++k) gaps |= block.a_depths[first + k] - block.a_depths[first] - k;
  }
  return gaps == 0;
}

/// A copy of groups has room for this many rows, whatever the tile takes.
constexpr int kCopiedGroups = 8;

/// Copies the rows of a tile to a dense [depth, kRows], or if they are read in groups to
/// [depth / kDepthUnit, kCopiedGroups, kDepthUnit], where zeros complete the last group.
template <typename Types, int kRows, typename T, typename Left>
HWY_INLINE void copy_left(const GemmBlock<T>& block, const LeftRows<kRows, Left>& left, Left* copy) {
  if constexpr (Types::kDepthUnit == 1) {
#pragma GCC unroll 4
    for (int64_t k = 0; k < block.depth; ++k)
      std::memcpy(copy + k * kRows, static_cast<const void*>(left.starts[0] + left.depths[k]), kRows * sizeof(T));
  } else {
    Types::copy_groups(block, left, copy);
  }
}

/// The offsets into such a copy.
template <int64_t kDepth, int kRows>
constexpr std::array<int64_t, kDepth> kCopiedDepths = [] {
  std::array<int64_t, kDepth> depths{};
  for (int64_t k = 0; k < kDepth; ++k) depths[k] = k * kRows;
  return depths;
}();

/// Takes kRows rows at a time while there are as many, and hands the rest to the next smaller size.
template <typename Types, int kRows, typename T>
void multiply_rows(const GemmBlock<T>& block, int64_t first, bool is_in_place) {
  using Left = Types::Left;
  // Fewer rows take more vectors. It needs eight independent sums to hide the latency of a multiply-add.
  constexpr int kVectors = kRows == 8 ? 1 : std::max(kPanelVectors, 8 / kRows);

  constexpr int kCopiedRows = Types::kDepthUnit == 1 ? kRows : kCopiedGroups;
  constexpr int64_t kMaxDepth = kBlockDepth * Types::kDepthUnit;
  std::array<Left, kMaxDepth * kCopiedRows> copy;

  // Each tile's rows take their share of the same panel of the next block, a little in each step.
  const int64_t upcoming_bytes_per_step =
      block.upcoming == nullptr
          ? 0
          : std::min(kCacheLineBytes, block.upcoming_bytes_per_row * kRows * Types::kDepthUnit / (block.depth + 1) + 1);

  for (; first + kRows <= block.rows; first += kRows) {
    LeftRows<kRows, Left> left = {first, {}, block.a_depths, upcoming_bytes_per_step};
    for (int row = 0; row < kRows; ++row)
      left.starts[row] = static_cast<const Left*>(block.a) + block.a_rows[first + row];
    if (!is_in_place) {
      copy_left<Types>(block, left, copy.data());
      for (int row = 0; row < kRows; ++row) left.starts[row] = &copy[row * Types::kDepthUnit];
      left.depths = kCopiedDepths<kMaxDepth, kCopiedRows>.data();
    }
    if constexpr (kRows == 1 && std::same_as<typename Types::Right, float>) {
      multiply_single_row<Types, kMaxVectorsOfRow>(block, left, 0);
    } else {
      multiply_columns<Types, kVectors>(block, left, 0);
    }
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
    multiply_rows<Types, Types::kTileRows>(block, 0, is_in_place);
  }
}

}  // namespace lazuli::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
