// The kernel set, in the form that planning edits. plugin.h says what each kernel computes.
#pragma once

#include <absl/container/inlined_vector.h>

#include <cstdint>
#include <optional>
#include <vector>

#include "lazuli/device/kernel/formula.h"
#include "lazuli/device/kernel/view.h"

namespace lazuli {

/// A reduce or matmul kernel that sums over the batch covers its tensor, and has no epilogue.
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
};

const char* name_of(KernelKind kind);

inline constexpr int kMaxKernelAxes = LZ_MAX_AXES;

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
  /// Makes this a fallback for rare values: an i32 tensor among the inputs, with one flag in all or one a sample. The
  /// output is used only where the flag is set, so a back end may skip the rest and leave that output unwritten.
  std::optional<int> guard;

  /// The steps of the OperationList that this kernel does work for.
  absl::InlinedVector<int, 2> steps;

  int rank() const { return static_cast<int>(extents.size()); }
  int64_t extent(int axis, int64_t batch) const { return axis == 0 && batched ? batch * extents[0] : extents[axis]; }
  bool has_formula() const { return !results.empty(); }
  bool is_sparse() const { return kind >= KernelKind::kSpmm && kind <= KernelKind::kSddmm; }
  bool is_check() const { return kind == KernelKind::kCheckIndices || kind == KernelKind::kCheckFinite; }
  bool uses(DType dtype) const;
  /// Whether all samples add up into one unbatched output.
  bool reduces_batch() const { return batched && !outputs.empty() && outputs[0].strides[0] == 0; }
};

/// A kernel of `kind` over `domain`, for the caller to complete.
Kernel make_kernel(KernelKind kind, const Shape& domain, std::vector<View> inputs, std::vector<View> outputs);

}  // namespace lazuli
