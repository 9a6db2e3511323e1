#include "lazuli/ops/selection/nonzero.h"

#include <algorithm>

#include "lazuli/base/status.h"
#include "lazuli/device/kernel/host_operations.h"
#include "lazuli/graph/graph_data.h"
#include "lazuli/ops/control/size_from.h"
#include "lazuli/ops/elementwise/compare.h"
#include "lazuli/ops/indexing/gather.h"
#include "lazuli/ops/reduction/reduce.h"
#include "lazuli/ops/shape/reshape.h"

namespace lazuli {
namespace {

/// Inputs: x.
class Nonzero final : public HostOperation {
 public:
  explicit Nonzero(Dim count) : HostOperation("Nonzero", Attributes{{"count", attribute_of(count)}}), count_(count) {}

  absl::StatusOr<TensorType> result_type(Operands inputs) const override {
    for (const Dim size : inputs[0].shape().sizes()) {
      if (is_less(INT32_MAX, size)) return invalid("an i32 cannot count to %s", size.to_string());
    }
    return TensorType{DType::kI32, {count_, inputs[0].shape().rank()}};
  }

  absl::Status compute(std::span<const HostTensor> inputs, const HostTensor& output) const override {
    const Shape& shape = inputs[0].shape();
    std::span<int32_t> rows = output.values<int32_t>();
    visit_wide_dtype(inputs[0].type.dtype, [&]<typename T>(T) {
      const std::span<const T> values = inputs[0].values<T>();
      for (int64_t position = 0; position < std::ssize(values) && !rows.empty(); ++position) {
        if (values[position] == 0) continue;
        int64_t rest = position;
        for (int axis = shape.rank() - 1; axis >= 0; rest /= shape[axis--])
          rows[axis] = static_cast<int32_t>(rest % shape[axis]);
        rows = rows.subspan(shape.rank());
      }
    });
    std::ranges::fill(rows, -1);
    return absl::OkStatus();
  }

 private:
  Dim count_;
};

}  // namespace

TensorRef nonzero(const Arg& x, Dim count) {
  return add_node({.name = "nonzero",
                   .attributes = {{"count", attribute_of(count)}},
                   .primitive = std::make_shared<Nonzero>(count),
                   .crosses_samples = x.tensor().shape().batched()},
                  {x});
}

TensorRef nonzero(const Arg& x) {
  const Arg flags = {not_equal(x, 0), x.caller()};
  return nonzero(flags, size_from({sum(reshape(flags, {x.tensor().shape().count()}), {0}), x.caller()}));
}

TensorRef compress(const Arg& x, const Arg& condition, int64_t axis) {
  if (const Shape shape = condition.tensor().shape(); condition.tensor().valid() && shape.rank() != 1)
    return GraphData::of(condition.tensor())
        ->fail("compress", invalid("the condition must be a list, not %s", shape.to_string()), x.caller());
  const TensorRef positions = nonzero(condition);
  return index_select(x, reshape(positions, {positions.shape().dim(0)}), axis);
}

}  // namespace lazuli
