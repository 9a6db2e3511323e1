// The kernel set: all that a back end has to run.
#pragma once

#include <absl/container/inlined_vector.h>

#include <cstdint>
#include <vector>

#include "lazuli/device/formula.h"
#include "lazuli/device/shape.h"

namespace lazuli {

/// In place of a tensor: an i32 tensor whose element i is i. A view of it gives a kernel its coordinates.
inline constexpr int kPositions = -1;

/// A tensor as a kernel sees it: at the point p of the kernel's domain, its element `offset + Σ strides[a] * p[a]`.
/// The batch is always the first axis, so a view is the same at every batch size.
struct View {
  int tensor = kPositions;
  DType dtype = DType::kI32;
  int64_t offset = 0;
  Sizes strides;
  /// For an output: add to the tensor instead of overwriting it.
  bool accumulate = false;

  bool operator==(const View& other) const = default;
};

/// Below, `x[i]` is the element of view x moved on by `i * index_step`. An index outside [0, index_limit) is absent:
/// nothing behind it is read or written. Reporting it is kCheckIndices' job.
enum class KernelKind : uint8_t {
  /// Each output takes its result of the formula, at each point.
  kMap,
  /// A map whose formula folds the last axis. An output with stride 0 there is written once a row.
  kRow,
  /// The one output takes the formula's result, combined along the axes where its stride is 0. It covers its tensor.
  kReduce,
  /// inputs[0] * inputs[1], summed along the axes where the outputs' stride is 0. The formula is the epilogue, and
  /// further inputs are its loads. A product that sums over the batch has no epilogue, and covers its tensor.
  kMatmul,
  /// The three sparse kernels run over [rows, slots, width], with stride 1 along the width. inputs[0] is the indices.
  /// Inputs (indices, table, optional values): output = Σ over slots of values * table[indices].
  kSparseProduct,
  /// Inputs (indices, dense, optional values): output[indices] = Σ over rows and slots of values * dense, else 0.
  kSparseTransposed,
  /// Inputs (indices, table, dense): output = Σ over the width of dense * table[indices].
  kSampledProduct,
  /// Inputs (indices, source): output = source[indices], or `fill` where absent.
  kGather,
  /// Inputs (indices, source): output[indices] += source.
  kScatter,
  /// Over [rows, columns]: raises the fault `check` at the first element outside [-1, index_limit).
  kCheckIndices,
  /// Over [rows, columns]: raises the fault `check` at the first element that is infinite or NaN.
  kCheckFinite,
};

const char* name_of(KernelKind kind);

/// No kernel has more axes: a matmul has one more than a tensor.
inline constexpr int kMaxKernelAxes = kMaxRank + 1;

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

  /// The steps of the OperationList that this kernel does work for.
  absl::InlinedVector<int, 2> steps;

  int rank() const { return static_cast<int>(extents.size()); }
  int64_t extent(int axis, int64_t batch) const { return axis == 0 && batched ? batch * extents[0] : extents[axis]; }
  bool has_formula() const { return kind <= KernelKind::kMatmul; }
  bool is_sparse() const { return kind >= KernelKind::kSparseProduct && kind <= KernelKind::kSampledProduct; }
  bool is_check() const { return kind >= KernelKind::kCheckIndices; }
  /// Whether all samples add up into one unbatched output.
  bool reduces_batch() const { return batched && !outputs.empty() && outputs[0].strides[0] == 0; }
};

}  // namespace lazuli
