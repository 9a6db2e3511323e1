#include "lazuli/device/tensor/shape.h"

#include <absl/strings/str_join.h>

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
  for (const int64_t size : sizes_) count *= size == kBatch ? batch : size;
  return count;
}

Shape Shape::at_batch(int64_t batch) const {
  Shape result = *this;
  if (batched()) result.sizes_[0] = batch;
  return result;
}

std::string Shape::to_string() const {
  const auto append = [](std::string* text, int64_t size) { *text += size == kBatch ? "batch" : std::to_string(size); };
  return '[' + absl::StrJoin(sizes_, ", ", append) + ']';
}

}  // namespace lazuli
