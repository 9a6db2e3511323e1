#include "lazuli/device/tensor/array.h"

#include <algorithm>
#include <stdexcept>

#include "lazuli/base/host_memory.h"
#include "lazuli/base/status.h"
#include "lazuli/base/text.h"
#include "lazuli/device/tensor/element.h"
#include "lazuli/device/tensor/samples.h"
#include "lazuli/device/tensor/shape_rules.h"

namespace lazuli {

absl::StatusOr<Array> Array::zeros(DType dtype, const Shape& shape) {
  LZ_RETURN_IF_ERROR(check_concrete_shape(shape));
  Array array;
  array.type_ = {dtype, shape};
  LZ_ASSIGN_OR_RETURN(array.data_, allocate_host_memory(array.type_.bytes()));
  std::ranges::fill(array.bytes(), std::byte{0});
  return array;
}

absl::StatusOr<Array> Array::view(const TensorType& type, std::span<const std::byte> bytes,
                                  const std::shared_ptr<const void>& owner) {
  LZ_RETURN_IF_ERROR(check_concrete_shape(type.shape));
  if (std::ssize(bytes) != type.bytes()) {
    return invalid("%d values do not fill %s", std::ssize(bytes) / size_of(type.dtype), type.to_string());
  }
  Array array;
  array.type_ = type;
  array.data_ = {owner, const_cast<std::byte*>(bytes.data())};
  return array;
}

absl::StatusOr<Array> Array::from_bytes(const TensorType& type, std::span<const std::byte> bytes) {
  LZ_RETURN_IF_ERROR(view(type, bytes, /*owner=*/nullptr).status());
  LZ_ASSIGN_OR_RETURN(Array array, zeros(type.dtype, type.shape));
  std::ranges::copy(bytes, array.bytes().begin());
  return array;
}

void Array::throw_wrong_type(DType asked) const {
  throw std::invalid_argument(formatted("Array::values: the array is %s, not %s", type_.to_string(), name_of(asked)));
}

void Array::require_position(int64_t position) const {
  if (position >= 0 && position < shape().elements()) return;
  throw std::out_of_range(formatted("the array %s has no element %d", type_.to_string(), position));
}

double Array::at(int64_t position) const {
  require_position(position);
  return static_cast<double>(read_element(data_.get(), dtype(), position));
}

void Array::set(int64_t position, double value) const {
  require_position(position);
  if (!fits_in(value, dtype())) {
    throw std::out_of_range(formatted("Array::set: %s does not fit in %s", exact_text(value), with_article(dtype())));
  }
  write_element(data_.get(), dtype(), position, value);
}

absl::StatusOr<Array> Array::as(DType to) const {
  if (to == dtype()) return *this;
  LZ_ASSIGN_OR_RETURN(Array result, zeros(to, shape()));
  LZ_RETURN_IF_ERROR(convert_values(data_.get(), type_, result.data_.get(), to));
  return result;
}

absl::StatusOr<Array> Array::rows(int64_t begin, int64_t end) const {
  if (shape().rank() == 0 || begin < 0 || begin > end || end > shape()[0]) {
    return invalid("%s has no rows %d to %d", shape().to_string(), begin, end);
  }
  Array part;
  part.type_ = {dtype(), with_size(shape(), 0, end - begin)};
  const int64_t row_bytes = without_axis(shape(), 0).elements() * size_of(dtype());
  part.data_ = {data_, data_.get() + begin * row_bytes};  // It shares the ownership of the whole.
  return part;
}

}  // namespace lazuli
