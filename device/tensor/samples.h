// Matching the data that is given for a tensor with its type, which gives the batch and other free dimensions their
// sizes.
#pragma once

#include <absl/status/statusor.h>

#include <optional>
#include <string_view>
#include <vector>

#include "lazuli/device/tensor/shape.h"

namespace lazuli {

/// The first axis that is the batch, if one is.
std::optional<int> batch_axis_of(const Shape& shape);

/// The batch size at which the type `wanted` equals `given`, whose shape is all numbers. It is 0 if `wanted` has no
/// batch, and an error if no sizes of its free dimensions make the two equal.
absl::StatusOr<int64_t> count_samples(const TensorType& wanted, const TensorType& given);
/// The same for `count` values of `dtype` without a shape.
absl::StatusOr<int64_t> count_samples(const TensorType& wanted, DType dtype, int64_t count);
/// The shape of those values. It is an error if `wanted` has several free axes, which one number cannot decide.
absl::StatusOr<Shape> shape_of_values(const TensorType& wanted, DType dtype, int64_t count);

/// Whether values of one type may be given for a tensor of another, or be read from it, and are converted on the way:
/// integers for integers, and the floats of 16 bits for f32. A narrow type may also be given for any that holds it.
bool converts_implicitly(DType from, DType to);
/// `given`, with the type of `wanted` if it converts implicitly to that.
TensorType as_if_converted(TensorType given, const TensorType& wanted);
/// Converts the values of a tensor of `type`, whose shape is all numbers. If one would not keep its meaning, the error
/// names its row.
absl::Status convert_values(const void* from, const TensorType& type, void* to, DType to_type);
/// That error, for the element at `position`.
absl::Status unconvertible(Exact value, DType from_type, const Shape& shape, int64_t position, DType to_type);

/// The sizes that the inputs of a program give its free dimensions, on which they have to agree.
class CommonSizes {
 public:
  /// Forgets the sizes, but keeps its memory.
  void clear() { sizes_.clear(); }
  /// Notes the sizes of one input, whose shape `given` matches `wanted`. `input` has to outlive this.
  absl::Status add(std::string_view input, const Shape& wanted, const Shape& given);

  /// Nothing if no input has the dimension.
  std::optional<int64_t> size_of(Dim name) const;

 private:
  struct Size {
    Dim name;
    int64_t size;
    std::string_view input;
  };

  std::vector<Size> sizes_;
};

}  // namespace lazuli
