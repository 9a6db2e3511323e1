// How many samples some values are, for a tensor of a given type.
#pragma once

#include <absl/status/statusor.h>

#include <optional>
#include <string_view>

#include "lazuli/device/tensor/shape.h"

namespace lazuli {

/// The batch size at which `wanted` is `given`, whose shape is all numbers; 0 if `wanted` is not batched.
absl::StatusOr<int64_t> count_samples(const TensorType& wanted, const TensorType& given);

/// The same for `count` values of `dtype` without a shape.
absl::StatusOr<int64_t> count_samples(const TensorType& wanted, DType dtype, int64_t count);

/// The one batch size of a program's batched inputs.
class CommonBatch {
 public:
  /// `input` has to outlive this.
  absl::Status add(std::string_view input, int64_t samples);
  /// Nothing if no input was added.
  std::optional<int64_t> size() const { return size_; }

 private:
  std::string_view first_;
  std::optional<int64_t> size_;
};

}  // namespace lazuli
