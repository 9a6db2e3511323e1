// The SIMD loops that the CPU back end is made of. The files in this folder compile them once for each instruction set,
// with Highway. Everything outside it is plain C++ that calls them through the table Primitives.
//
// Strides are in elements. A `float` may hold the bits of an i32, since loops that only move data need not know which.
#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "lazuli/base/unaligned.h"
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

/// A longer formula that is common enough to have a loop of its own.
enum class Idiom : uint8_t {
  kNone,
  kLogistic,       ///< 1 / (1 + exp(-s0))
  kGatedLogistic,  ///< s1 times that, as in SiLU.
  kHardSwish,      ///< s0 * min(max(s0 * s1 + s2, 0), 1)
  kQuantize,       ///< round(s0 / s1) + s2 as an integer, saturated to the loop's narrow type. NaN gives the lowest.
};

/// What an elementwise loop computes: one operation, or a fused pair. For example {kAdd, kF32, kMul} is s0 * s1 + s2,
/// and {kWhere, kF32, kLess} is where(s0 < s1, s2, s3).
struct LoopKind {
  Opcode opcode;
  /// The type of the first source, or for a cast to a narrow type that type.
  DType dtype = DType::kF32;
  /// In a pair, the operation that takes the first sources, and gives `opcode` its first operand. Otherwise kLoad.
  Opcode inner = Opcode::kLoad;
  /// Has a bit for each source that is one value for a whole row. It may not include all sources of the first
  /// operation.
  unsigned repeated = 0;
  /// With one, the opcode is that of its slowest step.
  Idiom idiom = Idiom::kNone;

  constexpr bool is_pair() const { return inner != Opcode::kLoad; }
  constexpr bool repeats(int source) const { return (repeated >> source & 1) != 0; }
  constexpr int count_sources() const {
    if (idiom == Idiom::kGatedLogistic) return 2;
    if (idiom == Idiom::kHardSwish || idiom == Idiom::kQuantize) return 3;
    return arity_of(opcode) + (is_pair() ? arity_of(inner) - 1 : 0);
  }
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

/// Applies an opcode to `count` elements of its operands, which are doubles. Comparisons give i64, and a select takes
/// one as its condition. The count is at least the doubles in a vector, and `out` overlaps no operand.
using DoubleLoop = void (*)(void* out, int64_t count, const void* a, const void* b, const void* c);

// ---- Steps of an accumulator loop ----

/// What a step does to the accumulator `a`, which is a block of vectors, with the operands of an AccumulatorStep.
enum class StepKind : uint8_t {
  kLoad,
  kStore,
  kPrefetch,  ///< Leaves `a` as it is, and prefetches a later block of x.
  kAdd,
  kSub,      ///< a - x
  kSubFrom,  ///< x - a
  kMul,
  kDiv,      ///< a / x
  kDivInto,  ///< x / a
  kMin,
  kMax,
  /// These four keep `a` where y is in that relation to the scalar, and take x elsewhere.
  kKeepIfLess,
  kKeepIfLessEqual,
  kKeepIfGreater,
  kKeepIfGreaterEqual,
  kKeepIfBetween,  ///< Where y is above the scalar and below the second scalar.
  /// These take x there, and keep `a` elsewhere.
  kTakeIfLess,
  kTakeIfLessEqual,
  kTakeIfGreater,
  kTakeIfGreaterEqual,
  /// The rest have no x.
  kClamp,           ///< To the two scalars, which are not NaN. The upper one is not 0.
  kAddProduct,      ///< a + y * scalar
  kSubFromProduct,  ///< y * scalar - a
  kSquare,
  kSqrt,
  kNeg,
  kAbs,
  kEnd,
};

/// The sizes of the accumulator, in vectors. The smaller ones are for the end of a row.
inline constexpr std::array<int, 3> kAccumulatorVectors = {8, 4, 1};

/// A step's code for each of those sizes. Its real type is private to the instruction set.
using StepCode = std::array<void (*)(), kAccumulatorVectors.size()>;

struct AccumulatorStep {
  StepCode code;
  /// These two point at the first column. A scalar x is one float.
  float* x;
  float* y;
  float* scalar;
  float* second_scalar;
};

// ---- GEMM ----

/// The most terms that a GemmBlock sums, or the most groups of them if GemmPrimitives::depth_unit is above 1.
inline constexpr int64_t kBlockDepth = 256;
inline constexpr int64_t kMaxDepthUnit = 4;

/// The arguments of the micro-kernel: c[rows, columns] = a[rows, depth] · b[depth, columns] + addend. The columns are a
/// whole number of vectors. The sums are of type T, and `a` and `b` of the types that their GemmPrimitives take.
template <typename T>
struct GemmBlock {
  /// Its element (row, k) is a[a_rows[row] + a_depths[k]].
  const void* a;
  const int64_t* a_rows;
  const int64_t* a_depths;
  /// Whether consecutive rows of `a` are adjacent in memory, and its steps of depth far apart. The micro-kernel then
  /// copies the few rows that it is working on, since they would otherwise take a cache line for each step.
  bool a_is_transposed;
  /// It consists of panels, each GemmPrimitives::panel_columns wide.
  const void* b;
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
  /// How many of the last vector's columns `c` and `addend` lack. Only `b` has them.
  int64_t missing_columns = 0;
  /// Only when zeros are skipped: the rows of `c` and `addend` are adjacent, and their strides are those of the
  /// columns.
  bool c_is_transposed = false;

  /// Null, or the `b` of a later block to prefetch meanwhile. It is never read, and so need not exist.
  const std::byte* upcoming = nullptr;
  /// How much of each of its panels to prefetch for each row of `a`.
  int64_t upcoming_bytes_per_row = 0;
  /// What the micro-kernel for bytes has found out about `b`, for later calls. Whoever changes `b` resets it.
  mutable std::optional<bool> has_small_weights = std::nullopt;
};

/// A block whose zeros are skipped has at most this many rows, and is best this wide.
inline constexpr int64_t kZeroSkippingRows = 144;
inline constexpr int64_t kZeroSkippingColumns = 192;

template <typename T>
struct GemmPrimitives {
  /// The elements in a vector of T.
  int64_t lanes;
  int64_t panel_columns;
  /// The steps of depth that one instruction multiplies. Panels interleave that many, and blocks start at a multiple.
  int64_t depth_unit;
  /// Copies [depth, columns] to panels of [depth, panel_columns], from their step `out_depth` on, and fills the last
  /// vector of each row with zeros.
  void (*pack)(void* out, int64_t panel_stride, int64_t out_depth, const void* in, int64_t depth_stride,
               int64_t column_stride, int64_t depth, int64_t columns);
  void (*multiply)(const GemmBlock<T>& block);
  /// Null, or the same in a time that is proportional to the elements of `a` that are not 0. The sums have the same
  /// bits. `b` has to be packed, and `scratch` holds kZeroSkippingRows by kZeroSkippingColumns.
  void (*multiply_skipping_zeros)(const GemmBlock<T>& block, T* scratch) = nullptr;
};

/// out[rows, columns] = a[rows, depth] · (weights[columns, depth] * scales[columns, blocks])ᵀ, where the depth is
/// `blocks` of kScaledBlock. The three inputs are dense.
struct BlockScaledProduct {
  const float* a;
  const int8_t* weights;
  const float* scales;
  float* out;
  int64_t out_row_stride;
  int64_t rows;
  int64_t columns;
  int64_t blocks;
  bool accumulate;
};

// ---- Attention ----

/// A tile of attention's scores, with a row for each key and a column for each query. The columns are a whole number of
/// vectors, and all matrices here have rows of that length without gaps.
template <typename T>
struct ScoreTile {
  T* scores;
  int64_t keys;
  int64_t columns;
  /// The weights are proportional to exp(factor * score).
  T factor;
  /// For each query, the largest score so far, and the sum of exp(factor * (score - largest)).
  T* maxima;
  T* totals;
};

template <typename T>
struct AttentionPrimitives {
  /// score = scale * score + mask. With a `key_stride`, all queries share the mask's element for a key. Otherwise the
  /// mask is laid out as the scores are.
  void (*add_mask)(const ScoreTile<T>& tile, T scale, const T* mask, std::optional<int64_t> key_stride);
  /// Sets the score of key i to -inf in the columns before `first_key` + i.
  void (*hide_future)(const ScoreTile<T>& tile, int64_t first_key);
  /// One step of the online softmax. It takes the tile into the maxima and totals, turns its scores into weights that
  /// lack the division by the total, and brings `rows` rows of earlier `sums` to the new maxima.
  void (*weigh)(const ScoreTile<T>& tile, T* sums, int64_t rows);
  /// Divides `rows` rows of `sums` by the totals. Then each of `checks` is 0 if its column is finite, and otherwise
  /// NaN.
  void (*normalize)(const ScoreTile<T>& tile, T* sums, int64_t rows, T* checks);
  /// Given the final maxima and totals, turns the scores into weights, and the `gradients` by the weights into `scale`
  /// times those by the scores. `means` has each query's weighted mean of the former.
  void (*differentiate)(const ScoreTile<T>& tile, T* gradients, const T* means, T scale);
};

// ---- Pools ----

/// A line of `count` windows in a tensor. Each element of a window is a run of channels.
struct WindowLine {
  float* data;
  /// From one window to the next.
  int64_t step;
  /// Those of the elements within a window. It is null for a tensor that has one element for each window.
  const int64_t* offsets = nullptr;
};

struct PoolSizes {
  int64_t windows;
  int64_t elements;
  /// At least the lanes of a vector.
  int64_t channels;
};

// ---- Sums over lists of rows ----

/// A sparse matrix in CSR form, whose rows may stand in any order. List number `list` is the row `targets[list]`, and
/// has the entries from `ends[list - 1]`, or from 0 for the first, up to `ends[list]`.
struct RowLists {
  int64_t count = 0;
  int32_t* targets = nullptr;
  int32_t* ends = nullptr;
  /// For each entry, its column. kSpareEntries more can be read and written after the last.
  int32_t* sources = nullptr;
  /// The same for its value. It is null if they are all 1.
  float* weights = nullptr;

  int32_t start_of(int64_t list) const { return list == 0 ? 0 : ends[list - 1]; }
  int32_t entries() const { return start_of(count); }
};

inline constexpr int64_t kSpareEntries = kMaxLanes;
/// A longer sum is taken in parts, which keeps its rounding error small.
inline constexpr int64_t kMaxTermsOfSum = 256;

/// The width at which sums over lists are fastest. A row of it is four cache lines, which pays for reading its index,
/// and yet a hundred such rows fit the first-level cache.
inline constexpr int64_t kPanelColumns = 64;

struct UpcomingRows {
  Source matrix = {};
  int64_t count = 0;
  const int32_t* rows = nullptr;
};

/// The product of `lists` and the dense rows `in`. For each list,
///
///     out[target, :] = Σ over its entries of weight * in[source, :]
struct RowSums {
  enum class Store : uint8_t {
    kOverwrite,
    kAdd,
    /// Overwrite, in a panel with non-temporal stores. Each row of `out` has to be whole cache lines. See
    /// Primitives::stream.
    kStream,
  };

  RowLists lists;
  Source in;
  float* out;
  int64_t out_row_stride;
  int64_t width;
  Store store = Store::kOverwrite;
  /// Whether to prefetch the rows of `in`, which pays if they are more than the second-level cache holds. Only a panel
  /// without weights does it.
  bool prefetches_sources = false;
  /// With kAdd: rows of kPanelColumns that the caller will read next. A panel prefetches one with each list.
  UpcomingRows upcoming;
  /// Null, or a row that is added to each sum.
  const float* bias = nullptr;
};

/// One row of a sparse matrix in ELL form. An index is present if, read as unsigned, it is below `limit`.
struct SparseRow {
  const uint32_t* indices;
  const float* values;  ///< Null for ones.
  int64_t slots;
  uint32_t limit;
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
/// loop of a depthwise convolution's gradient by its filter. With `accumulate` the sum is added to `out` instead.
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

/// Transforms `width` channels, and writes zeros after them up to a whole number of vectors. `out` may be `in`.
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

// ---- Narrow types ----

struct NarrowPrimitives {
  /// Convert between `count` elements, which are `stride` apart, and consecutive lanes.
  void (*widen)(float* out, const void* row, int64_t stride, int64_t count);
  void (*narrow)(void* row, int64_t stride, const float* in, int64_t count);
  /// For a float: Primitives::sum_rows with `rows` in place of the data of RowSums::in.
  void (*sum_rows)(const RowSums& sums, const void* rows);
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
  /// Null for an opcode that has no vector form.
  DoubleLoop (*double_loop)(Opcode opcode);
  /// With kAdd or kMax.
  double (*reduce_doubles)(Opcode combine, const double* values, int64_t count);

  /// Finds the code of a step. An operand that `is_scalar` has one value for each row, which for kMin and kMax must not
  /// be NaN.
  StepCode (*step_code)(StepKind kind, bool is_scalar);
  /// Runs `steps`, up to a kEnd, on each block of `columns`, which are a whole number of vectors.
  void (*run_steps)(const AccumulatorStep* steps, int64_t columns);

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
  /// The largest magnitude among the values, which is NaN if one of them is, and 0 if there are none.
  float (*largest_magnitude)(const float* values, int64_t count);
  /// Whether every index is -1 or below `limit`.
  bool (*all_in_range)(const int32_t* indices, int64_t count, uint32_t limit);

  GemmPrimitives<float> f32_gemm;
  GemmPrimitives<double> f64_gemm;
  /// With a right matrix of 16 bits.
  GemmPrimitives<float> f16_weights_gemm;
  GemmPrimitives<float> bf16_weights_gemm;
  /// With both matrices in bf16. It is all zeros unless the processor has instructions for that.
  GemmPrimitives<float> bf16_gemm;
  /// With u8 on the left, i8 on the right, and sums of i32. The second is all zeros unless the processor has VNNI.
  GemmPrimitives<float> byte_gemm;
  GemmPrimitives<float> vnni_byte_gemm;
  void (*multiply_block_scaled)(const BlockScaledProduct& product);
  /// As f32_gemm, but each column has its own left matrix, whose elements lie one further than those of the column
  /// before.
  GemmPrimitives<float> depthwise_gemm;
  WinogradPrimitives winograd;
  AttentionPrimitives<float> f32_attention;
  AttentionPrimitives<double> f64_attention;

  /// Combines the elements of each window, with kAdd or kMax.
  void (*pool)(Opcode combine, const PoolSizes& sizes, const WindowLine& in, const WindowLine& out);
  /// As KernelKind::kMaxPoolBackward.
  void (*max_pool_backward)(const PoolSizes& sizes, const WindowLine& x, const WindowLine& maxima,
                            const WindowLine& gradient, const WindowLine& out);

  /// By DType, for the narrow ones.
  std::array<NarrowPrimitives, kDTypes.size()> narrow;

  /// Copies the indices that are present, and their values if there are any, and returns their number. It may write
  /// kSpareEntries more.
  int64_t (*keep_present)(const SparseRow& row, int32_t* indices, float* values);
  void (*sum_rows)(const RowSums& sums);
  void (*sum_products)(const ProductSum& sum);
  void (*dot_rows)(const RowDots& dots);
};

enum class InstructionSet : uint8_t { kAvx512, kAvx2, kSse4, kNeon, kBaseline };

/// Fills in one file's part of the table. Null for an instruction set that was not compiled.
using TableFiller = void (*)(Primitives* table);
TableFiller elementwise_primitives(InstructionSet set);
TableFiller accumulator_primitives(InstructionSet set);
TableFiller row_primitives(InstructionSet set);
TableFiller matmul_primitives(InstructionSet set);
TableFiller zero_skipping_primitives(InstructionSet set);
TableFiller byte_matmul_primitives(InstructionSet set);
TableFiller block_scaled_matmul_primitives(InstructionSet set);
TableFiller winograd_primitives(InstructionSet set);
TableFiller doubles_primitives(InstructionSet set);
TableFiller attention_primitives(InstructionSet set);
TableFiller pool_primitives(InstructionSet set);
TableFiller depthwise_primitives(InstructionSet set);
TableFiller sparse_primitives(InstructionSet set);
TableFiller narrow_primitives(InstructionSet set);

/// The version of `filler` for an InstructionSet.
#define LZ_FILLER_FOR(set, filler)                                                                      \
  std::array<TableFiller, 5>{HWY_CHOOSE_AVX3(filler), HWY_CHOOSE_AVX2(filler), HWY_CHOOSE_SSE4(filler), \
                             HWY_CHOOSE_NEON(filler), HWY_CHOOSE_FALLBACK(filler)}[static_cast<int>(set)]

}  // namespace lazuli::cpu
