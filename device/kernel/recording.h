// The inside of a Recorder, for the planner and for operations whose kernels follow indices.
#pragma once

#include <set>
#include <utility>
#include <vector>

#include "lazuli/device/kernel/kernel.h"
#include "lazuli/device/kernel/plan.h"
#include "lazuli/device/kernel/recorder.h"

namespace lazuli {

/// The kernels of a plan so far. Each has at most one output, except for attention.
class Recording {
 public:
  /// Both outlive it. Until the first emit(), kernels belong to `step` of the OperationList.
  Recording(Plan& plan, const Limits& limits, int step = 0) : plan_(plan), limits_(limits), step_(step) {}
  Recording(Plan& plan, Limits&& limits, int step = 0) = delete;
  static Recording& of(Recorder& recorder) { return recorder.recording_; }
  Recorder recorder() { return Recorder(*this); }

  /// Has `operation` record its kernels, which then belong to this step of the OperationList.
  void emit(int step, const DeviceOperation& operation, const StepOperands& operands);
  std::vector<Kernel> kernels() && { return std::move(kernels_); }

  const Limits& limits() const { return limits_; }
  /// What was recorded last, for settings that Recorder does not take.
  Kernel& last_kernel() { return kernels_.back(); }
  Check& last_check() { return plan_.checks.back(); }
  Operand temporary(const TensorType& type);
  void record(Kernel kernel);
  /// A sparse, gather or scatter kernel, after a check of the `indices` that are its first input.
  void indexed(Kernel kernel, const Operand& indices, int64_t limit, int64_t step);
  /// Computes each row_sum and row_max of a row kernel with a reduce kernel, and the rest with a map.
  void record_as_reductions(const Kernel& kernel, const Shape& domain, int row_axis);
  void check_indices(const Operand& indices, int64_t limit);
  /// Spares `indices` their check, because they are copies of others that have had it.
  void mark_as_checked(const Operand& indices, int64_t limit) { checked_indices_.emplace(indices.tensor, limit); }
  /// Fails the run unless the magnitude of each value is below `limit`.
  void check_below(const Operand& values, const std::string& subject, double limit);

 private:
  friend class Recorder;

  /// check_below, with the words of the error in `check`.
  void check_magnitudes(const Operand& values, Check check, double limit);
  /// Adds `check` to the plan, and returns a kernel for it that has yet to be recorded.
  Kernel check_kernel_for(KernelKind kind, const Operand& operand, Check check);

  Plan& plan_;
  const Limits& limits_;
  int step_;
  std::vector<Kernel> kernels_;
  /// The pairs of a tensor and a limit that have a check already.
  std::set<std::pair<int, int64_t>> checked_indices_;
};

}  // namespace lazuli
