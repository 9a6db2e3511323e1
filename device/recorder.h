// Where DeviceOperations emit their kernels.
#pragma once

#include <absl/container/flat_hash_set.h>
#include <absl/functional/function_ref.h>

#include <span>
#include <string>
#include <utility>
#include <vector>

#include "lazuli/device/device_operation.h"
#include "lazuli/device/kernel.h"
#include "lazuli/device/plan.h"
#include "lazuli/device/scalar.h"

namespace lazuli {

View strided_view(const Operand& operand, Sizes strides, int64_t offset = 0);
/// `operand` over its own shape, from `offset`.
View dense_view(const Operand& operand, int64_t offset = 0);
/// `operand` over a domain that its shape broadcasts to.
View broadcast_view(const Operand& operand, const Shape& domain);

/// A kernel of `kind` over `domain`, for the caller to complete.
Kernel make_kernel(KernelKind kind, const Shape& domain, std::vector<View> inputs, std::vector<View> outputs);

/// Collects kernels for a plan. plugin.h says what each computes. A recorded kernel has at most one output.
class Recorder {
 public:
  static constexpr int kNoRow = -1;
  /// Computes an element from the current element of each input.
  using Body = absl::FunctionRef<Scalar(std::span<const Scalar> inputs)>;

  Recorder(Plan& plan, Limits limits) : plan_(plan), limits_(std::move(limits)) {}

  /// A tensor for the operation's own use.
  Operand temporary(const TensorType& type);

  /// With a `row_axis`, which may be any axis, `body` may use row_sum and row_max along it.
  void map(const Shape& domain, const std::vector<View>& inputs, const View& output, Body body, int row_axis = kNoRow);
  void copy(const Shape& domain, const View& input, const View& output);
  /// `output` for kernels that add to parts of it: set to zero first, unless it accumulates already.
  Operand cleared(Operand output);
  void reduce(Opcode combine, const Shape& domain, const View& input, const View& output);
  void reduce(Opcode combine, const Shape& domain, const std::vector<View>& inputs, const View& output, Body body);
  void matmul(const Shape& domain, const View& a, const View& b, const View& output);
  /// A sparse, gather or scatter kernel, after a check of the `indices` that are its first input.
  void indexed(Kernel kernel, const Operand& indices, int64_t limit, int64_t step);

  /// Fails the run unless each index is in [-1, limit).
  void check_indices(const Operand& indices, int64_t limit);
  /// Fails the run unless each value is finite. The message calls them `subject`.
  void check_finite(const Operand& values, const std::string& subject);

  /// The kernels from here on belong to this step of the OperationList.
  void begin_step(int step) { step_ = step; }
  std::vector<Kernel> kernels() && { return std::move(kernels_); }

 private:
  void record(Kernel kernel);
  void record_check(KernelKind kind, const Operand& operand, Check check);
  /// Computes each fold of a row kernel with a reduce kernel, and the rest with a map.
  void record_unfolded(const Kernel& kernel, const Shape& domain, int row_axis);

  Plan& plan_;
  Limits limits_;
  int step_ = 0;
  std::vector<Kernel> kernels_;
  absl::flat_hash_set<std::pair<int, int64_t>> checked_indices_;
};

}  // namespace lazuli
