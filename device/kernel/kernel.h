// The kernel set, in the form that planning edits. plugin.h says what each kernel computes.
#pragma once

#include <absl/container/inlined_vector.h>

#include <cstdint>
#include <optional>
#include <vector>

#include "lazuli/device/kernel/formula.h"
#include "lazuli/device/kernel/view.h"

namespace lazuli {

/// A kernel that sums over the batch writes the whole of its output tensor, and has no epilogue.
enum class KernelKind : uint8_t {
  kMap = LZ_MAP,
  kReduce = LZ_REDUCE,
  kGather = LZ_GATHER,
  kScatter = LZ_SCATTER,
  kCheckIndices = LZ_CHECK_INDICES,
  kCheckFinite = LZ_CHECK_FINITE,
  kRow = LZ_ROW,
  kMatmul = LZ_MATMUL,
  kSpmm = LZ_SPARSE_PRODUCT,
  kSpmmTransposed = LZ_SPARSE_TRANSPOSED,
  kSddmm = LZ_SAMPLED_PRODUCT,
  kConvolution = LZ_CONVOLUTION,
  kConvolutionBackwardData = LZ_CONVOLUTION_BACKWARD_DATA,
  kConvolutionBackwardFilter = LZ_CONVOLUTION_BACKWARD_FILTER,
  kAttention = LZ_ATTENTION,
  kAttentionBackward = LZ_ATTENTION_BACKWARD,

  /// A matmul in which an index chooses each row's matrix. It is not in plugin.h, so only a back end that is linked in
  /// can declare it. It runs over [rows, depth, columns] in f32, with the inputs (indices, a, b), and sums a * b into
  /// the output. Of those three, the one that is the same for all rows is moved by index * index_step. A row whose
  /// index is absent adds nothing.
  kGroupedMatmul = 32,
  /// A matmul with weights of i8, which have an f32 scale for each block of adjacent ones. It is not in plugin.h
  /// either. It runs over [rows, columns, blocks, block size], with the inputs (a, weights, scales), and sums their
  /// product along the last two axes into the output. All four are dense.
  kBlockScaledMatmul,
  /// The gradient of a max pool in f32, which is not in plugin.h either. Its inputs are (x, maxima, their gradient),
  /// and the last two stand still along the axes of a window. The first element of each window that equals its maximum,
  /// or is NaN, takes the gradient, and the others take 0. The output does not accumulate.
  kMaxPoolBackward,
  /// Its step is one of host_operations.h. It has no axes, and no back end is given it.
  kHost,
};

/// As listings call it.
const char* name_of(KernelKind kind);

inline constexpr int kMaxKernelAxes = LZ_MAX_AXES;

/// What attention makes of masks, and of values that are not finite. Only a back end that declares
/// Limits::has_plain_attention is given any but the first.
enum class AttentionRule : uint8_t {
  kHidesKeys,  ///< As lz_attention says.
  /// The others are the plain formula softmax(scale * q kᵀ + mask) v, in which a weight of 0 silences no NaN.
  kPlain,
  kPlainZeroIfEmpty,  ///< A query whose scores are all -inf has weights of 0.
  kPlainZeroIfNan,    ///< A weight that is NaN becomes 0 after the softmax.
};

/// Loops over a domain, and views of tensors along them.
struct Kernel {
  KernelKind kind = KernelKind::kMap;
  /// If so, the first axis has `extents[0]` steps for each sample.
  bool batched = false;
  Sizes extents;

  std::vector<View> inputs;
  std::vector<View> outputs;
  Formula formula;
  /// For each output of a kernel with a formula, the value that it takes.
  absl::InlinedVector<int, 2> results;

  Opcode combine = Opcode::kAdd;  ///< Or kMax, for a kReduce that does not accumulate.
  int64_t index_limit = 0;
  int64_t index_step = 0;
  double fill = 0;
  int check = 0;  ///< An index into Plan::checks.
  std::optional<lz_gemm> gemm;
  std::optional<lz_convolution> convolution;
  std::optional<lz_attention> attention;
  AttentionRule attention_rule = AttentionRule::kHidesKeys;

  /// Makes this a fallback for rare values: an i32 tensor among the inputs, with one flag in all or one a sample. The
  /// output is used only where the flag is set, so a back end may skip the rest and leave that output unwritten.
  std::optional<int> guard;
  /// For the decomposition of a backward-data convolution: an i32 scalar that is 0 only if the whole filter is finite.
  /// It is no input, since a back end that takes the kernel has no use for it.
  std::optional<int> nonfinite_filter_flag;

  /// For an SpMM: its last input is a row of adjacent elements, which it adds to each row of sums.
  bool has_bias = false;
  /// For a map over the rows of a table's gradient that is computed on demand: it leaves out the rows that no index
  /// names.
  bool skips_absent_rows = false;
  /// The steps of the OperationList that this kernel does work for.
  absl::InlinedVector<int, 2> steps;

  int rank() const { return static_cast<int>(extents.size()); }
  int64_t extent(int axis, int64_t batch) const { return axis == 0 && batched ? batch * extents[0] : extents[axis]; }
  bool has_formula() const { return !results.empty(); }
  bool is_pointwise() const { return kind == KernelKind::kMap || kind == KernelKind::kRow; }
  bool is_sparse() const {
    return kind == KernelKind::kSpmm || kind == KernelKind::kSpmmTransposed || kind == KernelKind::kSddmm;
  }
  /// Whether it sums the products of its first two inputs, and its formula reads that sum as Opcode::kProduct.
  bool is_contraction() const { return kind == KernelKind::kMatmul || convolution.has_value(); }
  /// Whether a back end that declares its kind may still decline it.
  bool needs_consent() const { return convolution || attention || kind == KernelKind::kMaxPoolBackward; }
  bool is_check() const { return kind == KernelKind::kCheckIndices || kind == KernelKind::kCheckFinite; }
  bool uses(DType dtype) const;
  bool uses_64_bits() const { return uses(DType::kF64) || uses(DType::kI64); }
  bool has_narrow_view() const;
  /// Whether all samples add up into one unbatched output.
  bool reduces_batch() const { return batched && !outputs.empty() && outputs[0].strides[0] == 0; }

  /// Calls `visit` with each input and then each output.
  void for_each_view(const auto& visit) {
    for (View& view : inputs) visit(view);
    for (View& view : outputs) visit(view);
  }

  /// The same for the views of tensors, which leaves out those of kPositions.
  void for_each_tensor_view(const auto& visit) const {
    for (const View& view : inputs) {
      if (view.tensor != kPositions) visit(view);
    }
    for (const View& view : outputs) visit(view);
  }
};

/// The domain of a kernel whose axes have not been merged.
Shape domain_of(const Kernel& kernel);

/// A kernel of `kind` over `domain`, for the caller to complete.
Kernel make_kernel(KernelKind kind, const Shape& domain, std::vector<View> inputs, std::vector<View> outputs);

/// The same for a matmul or a convolution, which sums `a * b` into `output`. It has no epilogue.
Kernel make_contraction(KernelKind kind, const Shape& domain, const View& a, const View& b, const View& output);

}  // namespace lazuli
