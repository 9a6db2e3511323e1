#include "lazuli/ops/cast.h"

#include "lazuli/graph/basic_operations.h"
#include "lazuli/ops/building_blocks.h"
#include "lazuli/ops/channels_last.h"

namespace lazuli {

TensorRef cast(const Arg& x, DType dtype) {
  std::shared_ptr<const DeviceOperation> lowered = std::make_shared<Copy>();
  if (x.tensor().dtype() != dtype) {
    lowered =
        make_formula("Cast", name_of(dtype), 1, dtype, [dtype](const Point& point) { return cast(point[0], dtype); });
  }
  const auto gradient = [](const Backward& backward) { return cast(backward.gradient, backward.input().dtype()); };
  return add_elementwise({"cast", {{"dtype", name_of(dtype)}}, lowered, gradient}, {x});
}

}  // namespace lazuli
