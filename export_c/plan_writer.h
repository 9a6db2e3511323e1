// Plans a list of operations for one batch size, and writes a call of each kernel.
#pragma once

#include <absl/status/statusor.h>

#include <map>
#include <string>
#include <vector>

#include "lazuli/device/kernel/host_operations.h"
#include "lazuli/device/kernel/plan.h"
#include "lazuli/export_c/kernel_function.h"

namespace lazuli::export_c {

/// What exported code takes. Attention and most convolutions come to it as matmuls.
Limits limits_of_c();

class PlanWriter {
 public:
  /// The numbers of its errors go on from those that the caller has.
  PlanWriter(int64_t batch, bool optimize, int first_error)
      : batch_(batch), optimize_(optimize), first_error_(first_error) {}

  /// With the number of samples in place of the batch.
  TensorType sized(const TensorType& type) const { return {type.dtype, type.shape.at_batch(batch_)}; }

  /// Writes the statements to `code`. `tensors` has the locations of the external ones, and the result those of all.
  absl::StatusOr<std::vector<Location>> write(const OperationList& operations, std::vector<Location> tensors);
  /// Sets aside a part of the scratch memory, and returns its address.
  std::string reserve(int64_t bytes);
  void copy(const Location& from, const std::string& to);

  /// The body of a function that sees `scratch`, and returns the number of an error.
  Code code;
  Weights weights;

  /// The definitions of the kernels.
  const std::string& functions() const { return functions_; }
  /// The message of each error, from the first on.
  const std::vector<std::string>& errors() const { return errors_; }
  /// The kernels' work memory follows what has been reserved.
  int64_t reserved_bytes() const { return reserved_bytes_; }
  int64_t work_bytes() const { return work_bytes_; }

 private:
  absl::Status write_kernel(const Kernel& kernel, const Plan& plan, const OperationList& operations,
                            std::span<const Location> tensors);
  absl::Status write_loop(const Loop& loop, const Kernel& kernel, std::span<const Location> tensors);
  /// Returns the call.
  std::string define(KernelFunction& function);
  void fail_if(const std::string& condition, std::string message);

  int64_t batch_;
  bool optimize_;
  int first_error_;
  std::string functions_;
  /// The name of each function, by the rest of its text.
  std::map<std::string, std::string> names_;
  std::vector<std::string> errors_;
  int64_t reserved_bytes_ = 0;
  int64_t work_bytes_ = 0;
  int loops_ = 0;
};

}  // namespace lazuli::export_c
