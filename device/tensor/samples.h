// Working out the batch size from the data that is given for a tensor.
#pragma once

#include <absl/status/statusor.h>

#include <optional>
#include <string_view>

#include "lazuli/device/tensor/shape.h"

namespace lazuli {

/// The batch size at which the type `wanted` equals `given`, whose shape is all numbers. It is 0 if `wanted` is not
/// batched, and an error if there is no such size.
absl::StatusOr<int64_t> count_samples(const TensorType& wanted, const TensorType& given);

/// The same for `count` values of `dtype` without a shape.
absl::StatusOr<int64_t> count_samples(const TensorType& wanted, DType dtype, int64_t count);

/// The one batch size of a program's batched inputs.
class CommonBatch {
 public:
  /// Notes the batch size of one input, and fails if it differs from that of an earlier one. `input` has to outlive
  /// this.
  absl::Status add(std::string_view input, int64_t samples);
  /// Nothing if no input was added.
  std::optional<int64_t> size() const { return size_; }

 private:
  std::string_view first_;
  std::optional<int64_t> size_;
};

}  // namespace lazuli
