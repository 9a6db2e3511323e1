// The vector loops that the CPU back end is made of. The files in this folder compile them once for each instruction
// set; everything outside it is plain C++ that calls them through this table. A `float` may hold the bits of an i32.
#pragma once

#include <array>
#include <cstdint>

#include "lazuli/device/kernel/formula.h"

namespace lazuli::cpu {

/// The floats in the widest vector.
inline constexpr int64_t kMaxLanes = 16;

/// Rows of consecutive floats.
struct Source {
  const float* data;
  int64_t row_stride;
};

/// What an elementwise loop computes.
struct LoopKind {
  Opcode opcode;
  /// Of the first source.
  DType dtype = DType::kF32;
  /// Unless it is kLoad, this operation takes the first sources, and its result is the first operand of `opcode`.
  Opcode inner = Opcode::kLoad;
  /// A bit for each source that has one value for a whole row. The first operation has a source without.
  unsigned repeated = 0;
};

constexpr int count_sources(LoopKind kind) {
  return arity_of(kind.opcode) + (kind.inner == Opcode::kLoad ? 0 : arity_of(kind.inner) - 1);
}

/// Whether it takes many instructions.
constexpr bool is_function(Opcode opcode) { return opcode >= Opcode::kExp && opcode <= Opcode::kErf; }

struct LoopArguments {
  /// It may be a source.
  float* out;
  int64_t out_row_stride;
  int64_t rows;
  /// At least a vector's worth.
  int64_t columns;
  std::array<Source, 4> sources;
  /// Memory that is wanted soon. A loop with much arithmetic fetches as much of each as it computes.
  std::array<const float*, 2> upcoming;
};

using ElementwiseLoop = void (*)(const LoopArguments& arguments);

/// The most terms that a BlockProduct sums.
inline constexpr int64_t kBlockDepth = 256;

/// c = a · b + addend, for a whole number of vectors of columns.
template <typename T>
struct BlockProduct {
  /// Its element (row, k) is at a_rows[row] + a_depths[k].
  const T* a;
  const int64_t* a_rows;
  const int64_t* a_depths;
  /// Whether the rows of `a` are next to each other and its depths far apart, so that a few rows are worth copying.
  bool a_is_transposed;
  /// In panels of ProductPrimitives::panel_columns.
  const T* b;
  int64_t b_depth_stride;
  int64_t b_panel_stride;
  /// Null for none. It may be `c`.
  const T* addend;
  int64_t addend_row_stride;
  T* c;
  int64_t c_row_stride;
  int64_t rows;
  int64_t depth;
  int64_t columns;
};

template <typename T>
struct ProductPrimitives {
  int64_t lanes;
  int64_t panel_columns;
  /// Copies [depth, columns] to panels of [depth, panel_columns], and fills the last vector of each row with zeros.
  void (*pack)(T* out, int64_t panel_stride, const T* in, int64_t depth_stride, int64_t column_stride, int64_t depth,
               int64_t columns);
  void (*multiply)(const BlockProduct<T>& product);
};

/// For each list, row `targets[list]` of `out` (+)= Σ weights[i] * row `sources[i]` of `in`, for i from the end of the
/// list before up to `ends[list]`.
struct RowSums {
  float* out;
  int64_t out_row_stride;
  Source in;
  int64_t width;
  int64_t lists;
  const int32_t* targets;
  const int32_t* ends;
  const int32_t* sources;
  const float* weights;  ///< Null for ones.
  bool accumulate;
};

/// out[i] = the dot product of the `width` floats at `dense` and those at `table + offsets[i]`, for i below `count`.
struct RowDots {
  float* out;
  const float* dense;
  const float* table;
  const int64_t* offsets;
  int64_t count;
  int64_t width;
};

/// `width` floats at `out` (+)= Σ the floats at `a + terms[i].a` times those at `b + terms[i].b`, for i below `count`.
struct ProductSum {
  struct Offsets {
    int64_t a;
    int64_t b;
  };

  float* out;
  const float* a;
  const float* b;
  const Offsets* terms;
  int64_t count;
  int64_t width;
  bool accumulate;
};

/// Up to 4 × 4 runs of floats.
struct Square {
  float* data;
  int64_t row_stride;
  int64_t column_stride;
  /// What lies beyond these is read as zeros.
  int64_t rows = 4;
  int64_t columns = 4;

  bool has(int row, int column) const { return row < rows && column < columns; }
  float* at(int row, int column) const { return data + row * row_stride + column * column_stride; }
};

/// For runs of `width` floats, which are whole vectors. `out` may be `in`.
using SquareTransform = void (*)(const Square& in, const Square& out, int64_t width);

/// Between the 4 × 4 terms of Winograd's method and 4 × 4 of the image, 3 × 3 of the filters or 2 × 2 of the features.
struct WinogradPrimitives {
  SquareTransform from_image;
  SquareTransform from_filters;
  SquareTransform from_features;
  SquareTransform to_features;
  SquareTransform to_filters;
};

struct Primitives {
  const char* instruction_set;
  int64_t lanes;

  /// Every single operation has a loop, and some common pairs do. Null for the other pairs.
  ElementwiseLoop (*elementwise)(LoopKind kind);
  ElementwiseLoop add;
  ElementwiseLoop maximum;

  void (*copy_rows)(float* out, int64_t out_row_stride, Source in, int64_t rows, int64_t columns);
  /// Copies past the caches. Other threads see the result only after finish_streams.
  void (*stream)(float* out, const float* in, int64_t count);
  void (*finish_streams)();
  /// Writes `rows` rows of `columns`, which are the columns of `in`.
  void (*transpose)(float* out, int64_t out_row_stride, Source in, int64_t rows, int64_t columns);
  /// Repeats the first value of each row `columns` times. It may write up to a vector past the end of each row.
  void (*spread)(float* out, int64_t out_row_stride, Source values, int64_t rows, int64_t columns);
  /// Writes the i32 values first, first + step, and so on. It may write up to a vector past the end.
  void (*count_up)(float* out, int32_t first, int32_t step, int64_t count);
  /// Combines each row into one value, with kAdd or kMax. With `resume`, the value that is in `out` takes part.
  void (*fold_rows)(Opcode combine, float* out, Source in, int64_t rows, int64_t columns, bool resume);
  /// Whether the magnitude of each value is below `limit`, which that of a NaN is not.
  bool (*all_below)(const float* values, int64_t count, float limit);

  ProductPrimitives<float> f32_products;
  ProductPrimitives<double> f64_products;
  WinogradPrimitives winograd;

  void (*sum_rows)(const RowSums& sums);
  void (*sum_products)(const ProductSum& sum);
  void (*dot_rows)(const RowDots& dots);
};

enum class InstructionSet : uint8_t { kAvx512, kAvx2, kSse4, kNeon, kBaseline };

/// Fills in one file's part of the table. Null for an instruction set that was not compiled.
using TableFiller = void (*)(Primitives* table);
TableFiller elementwise_primitives(InstructionSet set);
TableFiller row_primitives(InstructionSet set);
TableFiller matmul_primitives(InstructionSet set);
TableFiller winograd_primitives(InstructionSet set);
TableFiller sparse_primitives(InstructionSet set);

/// The version of `filler` for an InstructionSet.
#define LZ_FILLER_FOR(set, filler)                                                                      \
  std::array<TableFiller, 5>{HWY_CHOOSE_AVX3(filler), HWY_CHOOSE_AVX2(filler), HWY_CHOOSE_SSE4(filler), \
                             HWY_CHOOSE_NEON(filler), HWY_CHOOSE_FALLBACK(filler)}[static_cast<int>(set)]

}  // namespace lazuli::cpu
