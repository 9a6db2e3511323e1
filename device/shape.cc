#include "lazuli/device/shape.h"

#include <absl/strings/str_join.h>

namespace lazuli {

const char* name_of(DType dtype) { return dtype == DType::kF32 ? "f32" : "i32"; }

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
