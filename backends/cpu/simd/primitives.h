// The SIMD loops that the CPU back end is made of. The files in this folder compile them once for each instruction set,
// with Highway. Everything outside it is plain C++ that calls them through the table Primitives.
//
// Strides are in elements. A `float` may hold the bits of an i32, since loops that only move data need not know which.
#pragma once

#include <array>
#include <cstdint>

#include "lazuli/device/kernel/opcode.h"

namespace lazuli::cpu {

/// The floats in the widest vector, which are also those in a cache line.
inline constexpr int64_t kMaxLanes = 16;

/// Rows of consecutive floats.
struct Source {
  const float* data;
  int64_t row_stride;
};

// ---- Elementwise loops ----

inline constexpr int kMaxLoopSources = 4;

/// What an elementwise loop computes: one operation, or a fused pair. For example {kAdd, kF32, kMul} is s0 * s1 + s2,
/// and {kWhere, kF32, kLess} is where(s0 < s1, s2, s3).
struct LoopKind {
  Opcode opcode;
  /// The type of the first source.
  DType dtype = DType::kF32;
  /// In a pair, the operation that takes the first sources, and gives `opcode` its first operand. Otherwise kLoad.
  Opcode inner = Opcode::kLoad;
  /// Has a bit for each source that is one value for a whole row. It may not include all sources of the first
  /// operation.
  unsigned repeated = 0;

  constexpr bool is_pair() const { return inner != Opcode::kLoad; }
  constexpr bool repeats(int source) const { return (repeated >> source & 1) != 0; }
  constexpr int count_sources() const { return arity_of(opcode) + (is_pair() ? arity_of(inner) - 1 : 0); }
};

/// Whether it is a function such as exp, whose loop is bound by arithmetic and not by memory.
constexpr bool is_slow_function(Opcode opcode) {
  return class_of(opcode) == OpcodeClass::kTranscendental && arity_of(opcode) == 1;
}

struct LoopArguments {
  /// It may be one of the sources.
  float* out;
  int64_t out_row_stride;
  int64_t rows;
  /// At least the lanes of a vector.
  int64_t columns;
  std::array<Source, kMaxLoopSources> sources;
  /// Memory that will be needed soon. The loop of a slow function prefetches as much of each as it computes.
  std::array<const float*, 2> prefetched;
};

using ElementwiseLoop = void (*)(const LoopArguments& arguments);

// ---- GEMM ----

/// The most terms that a GemmBlock sums.
inline constexpr int64_t kBlockDepth = 256;

/// The arguments of the micro-kernel: c[rows, columns] = a[rows, depth] · b[depth, columns] + addend. The columns are a
/// whole number of vectors.
template <typename T>
struct GemmBlock {
  /// Its element (row, k) is a[a_rows[row] + a_depths[k]].
  const T* a;
  const int64_t* a_rows;
  const int64_t* a_depths;
  /// Whether consecutive rows of `a` are adjacent in memory, and its steps of depth far apart. The micro-kernel then
  /// copies the few rows that it is working on, since they would otherwise take a cache line for each step.
  bool a_is_transposed;
  /// It consists of panels, each GemmPrimitives::panel_columns wide.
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
struct GemmPrimitives {
  /// The elements in a vector of T.
  int64_t lanes;
  int64_t panel_columns;
  /// Copies [depth, columns] to panels of [depth, panel_columns], and fills the last vector of each row with zeros.
  void (*pack)(T* out, int64_t panel_stride, const T* in, int64_t depth_stride, int64_t column_stride, int64_t depth,
               int64_t columns);
  void (*multiply)(const GemmBlock<T>& block);
};

// ---- Sums over lists of rows ----

/// A sparse matrix in CSR form, times the dense rows `in`. For each list,
///
///     out[targets[list], :] = Σ weights[i] * in[sources[i], :]    for i in [ends[list - 1], ends[list])
///
/// where the first list starts at 0. With `accumulate` the sum is added to `out` instead.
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

/// out[j] = Σ a[terms[i].a + j] * b[terms[i].b + j], over i below `count`, for each j below `width`. This is the inner
/// loop of a depthwise convolution. With `accumulate` the sum is added to `out` instead.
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

// ---- Winograd's transforms ----

/// A grid of up to 4 × 4 positions, each of which has a run of consecutive channels.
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

/// Transforms `width` channels, which are a whole number of vectors. `out` may be `in`.
using SquareTransform = void (*)(const Square& in, const Square& out, int64_t width);

/// These convert between the 4 × 4 terms of Winograd's F(2 × 2, 3 × 3) and a 4 × 4 patch of the input image, a 3 × 3
/// filter, or a 2 × 2 patch of the output features.
struct WinogradPrimitives {
  SquareTransform from_image;
  SquareTransform from_filters;
  SquareTransform from_features;
  SquareTransform to_features;
  SquareTransform to_filters;
};

// ---- The table ----

struct Primitives {
  /// Its name, for people.
  const char* instruction_set;
  /// The floats in a vector.
  int64_t lanes;

  /// Finds a loop. Every single operation has one, and so do some common pairs. It returns null for the other pairs.
  ElementwiseLoop (*elementwise)(LoopKind kind);
  /// The loops for kAdd and kMax in f32, which reductions call without a search.
  ElementwiseLoop add;
  ElementwiseLoop maximum;

  void (*copy_rows)(float* out, int64_t out_row_stride, Source in, int64_t rows, int64_t columns);
  /// Copies with non-temporal stores. Other threads see the result only after finish_streams.
  void (*stream)(float* out, const float* in, int64_t count);
  void (*finish_streams)();
  /// Writes `rows` rows of `columns`, which are the columns of `in`.
  void (*transpose)(float* out, int64_t out_row_stride, Source in, int64_t rows, int64_t columns);
  /// Repeats the first value of each row `columns` times. It may write up to a vector past the end of each row.
  void (*broadcast_rows)(float* out, int64_t out_row_stride, Source values, int64_t rows, int64_t columns);
  /// Writes the i32 values first, first + step, and so on. It may write up to a vector past the end.
  void (*iota)(float* out, int32_t first, int32_t step, int64_t count);
  /// Reduces each row to one value, with kAdd or kMax. With `resume`, the value that is in `out` takes part.
  void (*reduce_rows)(Opcode combine, float* out, Source in, int64_t rows, int64_t columns, bool resume);
  /// Whether the magnitude of each value is below `limit`, which that of a NaN is not.
  bool (*all_below)(const float* values, int64_t count, float limit);

  GemmPrimitives<float> f32_gemm;
  GemmPrimitives<double> f64_gemm;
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
