#include "lazuli/device/tensor/shape.h"

#include <absl/strings/str_join.h>

#include <algorithm>
#include <stdexcept>

#include "lazuli/base/format.h"

namespace lazuli {

int64_t Shape::size_from_end(int axis) const {
  if (axis < 0 && axis >= -rank()) return sizes_[axis + rank()];
  if (rank() == 0) return -1;
  throw std::out_of_range(formatted("the shape %s has no axis %d", to_string(), axis));
}

int64_t Shape::elements(int64_t batch) const {
  int64_t count = 1;
  for (const int64_t size : sizes_) {
    if (size != kBatch && !Dim(size).is_fixed())
      throw std::invalid_argument(formatted("the number of elements in %s is not fixed", to_string()));
    count *= size == kBatch ? batch : size;
  }
  return count;
}

Dim Shape::count() const {
  Dim count = 1;
  for (const int64_t size : sizes_) count = count * size;
  return count;
}

bool Shape::is_fixed() const { return !batched() && is_fixed_per_sample(); }

bool Shape::is_fixed_per_sample() const {
  return std::all_of(sizes_.begin() + (batched() ? 1 : 0), sizes_.end(), [](Dim size) { return size.is_fixed(); });
}

Shape Shape::at_batch(int64_t batch) const {
  Shape result = *this;
  std::ranges::replace(result.sizes_, kBatch, batch);
  return result;
}

Shape Shape::substituted(absl::FunctionRef<Dim(Dim name)> replace) const {
  Shape result = *this;
  for (int64_t& size : result.sizes_) size = Dim(size).substituted(replace).size();
  return result;
}

std::string Shape::to_string() const {
  return '[' + absl::StrJoin(sizes_, ", ", [](std::string* text, Dim size) { *text += size.to_string(); }) + ']';
}

}  // namespace lazuli
