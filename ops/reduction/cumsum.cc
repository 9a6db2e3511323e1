#include "lazuli/ops/reduction/cumsum.h"

#include "lazuli/base/status.h"
#include "lazuli/device/tensor/shape_rules.h"
#include "lazuli/graph/operation.h"
#include "lazuli/ops/elementwise/binary.h"
#include "lazuli/ops/shape/concat.h"

namespace lazuli {
namespace {

class RunningSum final : public Composite {
 public:
  explicit RunningSum(int64_t axis) : axis_(axis) {}

  absl::StatusOr<TensorType> result_type(Operands inputs) const override {
    LZ_RETURN_IF_ERROR(expect_numbers(inputs));
    LZ_RETURN_IF_ERROR(resolve_axis(axis_, inputs[0].shape()).status());
    return inputs[0].type;
  }

  /// A Hillis-Steele scan. After round k, each element is the sum of the 2^k that end with it.
  TensorRef decompose(const Decomposition& node) const override {
    TensorRef sums = node[0];
    const int64_t size = node.type.shape[from_front(axis_, node.type.shape)];
    for (int64_t distance = 1; distance < size; distance *= 2) {
      const TensorRef later = slice(sums, axis_, distance, size) + slice(sums, axis_, 0, size - distance);
      sums = concat({slice(sums, axis_, 0, distance), later}, axis_);
    }
    return sums;
  }

 private:
  int64_t axis_;
};

}  // namespace

TensorRef cumsum(const Arg& x, int64_t axis) {
  const Shape shape = x.tensor().shape();
  return add_node({.name = "cumsum",
                   .attributes = {{"axis", axis}},
                   .composite = std::make_shared<RunningSum>(axis),
                   .crosses_samples = shape.batched() && from_front(axis, shape) == 0},
                  {x});
}

}  // namespace lazuli
