#include "lazuli/device/tensor/samples.h"

#include "lazuli/base/status.h"
#include "lazuli/base/text.h"
#include "lazuli/device/tensor/element.h"

namespace lazuli {

std::optional<int> batch_axis_of(const Shape& shape) {
  const auto* const found = std::ranges::find(shape.sizes(), kBatch);
  return found != shape.sizes().end() ? std::optional(static_cast<int>(found - shape.sizes().begin())) : std::nullopt;
}

absl::StatusOr<int64_t> count_samples(const TensorType& wanted, const TensorType& given) {
  const Sizes& sizes = wanted.shape.sizes();
  bool fits = given.dtype == wanted.dtype && given.shape.rank() == wanted.shape.rank();
  for (int axis = 0; fits && axis < wanted.shape.rank(); ++axis) {
    // A free dimension takes its size from the first axis that it has.
    const auto first = static_cast<int>(std::ranges::find(sizes, sizes[axis]) - sizes.begin());
    fits = given.shape[axis] == (wanted.shape.dim(axis).is_fixed() ? sizes[axis] : given.shape[first]);
  }
  if (!fits) return invalid("expected %s, not %s", wanted.to_string(), given.to_string());

  const std::optional<int> batch_axis = batch_axis_of(wanted.shape);
  return batch_axis ? given.shape[*batch_axis] : 0;
}

absl::StatusOr<Shape> shape_of_values(const TensorType& wanted, DType dtype, int64_t count) {
  Sizes sizes = wanted.shape.sizes();
  int64_t* free_size = nullptr;
  for (int64_t& size : sizes) {
    if (Dim(size).is_fixed()) continue;
    if (free_size != nullptr)
      return invalid("%s has several free axes, so its values need a shape", wanted.to_string());
    free_size = &size;
    size = 1;
  }
  if (free_size != nullptr) *free_size = count / std::max<int64_t>(Shape(sizes).elements(), 1);

  if (dtype == wanted.dtype && count == Shape(sizes).elements()) return Shape(sizes);
  return invalid("expected %s, not %d %s values", wanted.to_string(), count, name_of(dtype));
}

absl::StatusOr<int64_t> count_samples(const TensorType& wanted, DType dtype, int64_t count) {
  LZ_ASSIGN_OR_RETURN(const Shape shape, shape_of_values(wanted, dtype, count));
  return count_samples(wanted, {dtype, shape});
}

bool converts_implicitly(DType from, DType to) {
  return (!is_float(from) && !is_float(to)) || widened(to) == from || from == to ||
         (is_narrow(from) && holds_all_of(to, from));
}

TensorType as_if_converted(TensorType given, const TensorType& wanted) {
  if (converts_implicitly(given.dtype, wanted.dtype)) given.dtype = wanted.dtype;
  return given;
}

absl::Status convert_values(const void* from, const TensorType& type, void* to, DType to_type) {
  const std::optional<int64_t> bad = convert_elements(from, type.dtype, to, to_type, type.shape.elements());
  return bad ? unconvertible(read_element(from, type.dtype, *bad), type.dtype, type.shape, *bad, to_type)
             : absl::OkStatus();
}

absl::Status unconvertible(Exact value, DType from_type, const Shape& shape, int64_t position, DType to_type) {
  const int64_t row = shape.rank() == 0 ? 0 : position / (shape.elements() / shape[0]);
  return invalid("row %d holds %s, which cannot be %s", row, exact_text(value, from_type), with_article(to_type));
}

absl::Status CommonSizes::add(std::string_view input, const Shape& wanted, const Shape& given) {
  for (int axis = 0; axis < wanted.rank(); ++axis) {
    const Dim name = wanted.dim(axis);
    if (name.is_fixed()) continue;
    const auto first = std::ranges::find(sizes_, name, &Size::name);
    if (first == sizes_.end()) {
      sizes_.push_back({name, given[axis], input});
    } else if (first->size != given[axis] && name == kBatch) {
      return error(absl::StatusCode::kFailedPrecondition,
                   "mismatched batch sizes: input %s has %d samples but %s has %d", quote(first->input), first->size,
                   quote(input), given[axis]);
    } else if (first->size != given[axis]) {
      return error(absl::StatusCode::kFailedPrecondition, "mismatched sizes: %s is %d in input %s but %d in %s",
                   quote(name.name()), first->size, quote(first->input), given[axis], quote(input));
    }
  }
  return absl::OkStatus();
}

std::optional<int64_t> CommonSizes::size_of(Dim name) const {
  const auto found = std::ranges::find(sizes_, name, &Size::name);
  return found != sizes_.end() ? std::optional(found->size) : std::nullopt;
}

}  // namespace lazuli
