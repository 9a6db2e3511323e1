#include "lazuli/ops/selection/unique.h"

#include <algorithm>
#include <numeric>

#include "lazuli/base/status.h"
#include "lazuli/device/kernel/host_operations.h"
#include "lazuli/device/tensor/lines.h"
#include "lazuli/graph/operation.h"
#include "lazuli/ops/control/size_from.h"
#include "lazuli/ops/elementwise/binary.h"
#include "lazuli/ops/indexing/gather.h"
#include "lazuli/ops/indexing/scatter.h"
#include "lazuli/ops/reduction/reduce.h"
#include "lazuli/ops/selection/order.h"
#include "lazuli/ops/shape/arange.h"
#include "lazuli/ops/shape/zeros.h"

namespace lazuli {
namespace {

/// Inputs: x.
class UniqueInverse final : public HostOperation {
 public:
  UniqueInverse(int64_t axis, bool sorted)
      : HostOperation("UniqueInverse", Attributes{{"axis", axis}, {"sorted", sorted}}), axis_(axis), sorted_(sorted) {}

  absl::StatusOr<TensorType> result_type(Operands inputs) const override {
    LZ_ASSIGN_OR_RETURN(const int axis, resolve_axis(axis_, inputs[0].shape()));
    const Dim parts = inputs[0].shape().dim(axis);
    if (is_less(INT32_MAX, parts)) return invalid("an i32 cannot count to %s", parts.to_string());
    return TensorType{DType::kI32, {parts}};
  }

  Exact result_of_nothing() const override { return 0; }

  absl::Status compute(std::span<const HostTensor> inputs, const HostTensor& output) const override {
    const std::span<int32_t> groups = output.values<int32_t>();
    visit_wide_dtype(inputs[0].type.dtype, [&]<typename T>(T) { number_in_order<T>(inputs[0], groups); });
    if (sorted_) return absl::OkStatus();

    std::vector<int32_t> renumbered(groups.size(), -1);
    int32_t seen = 0;
    for (int32_t& group : groups) {
      if (renumbered[group] < 0) renumbered[group] = seen++;
      group = renumbered[group];
    }
    return absl::OkStatus();
  }

 private:
  template <typename T>
  void number_in_order(const HostTensor& x, std::span<int32_t> groups) const {
    const Lines lines(x.shape(), from_front(axis_, x.shape()));
    const auto is_less_part = [&](int32_t a, int32_t b) {
      for (int64_t line = 0; line < lines.count(); ++line) {
        const T* const values = static_cast<const T*>(x.data) + lines.start_of(line);
        if (comes_before(values[a * lines.stride()], values[b * lines.stride()])) return true;
        if (comes_before(values[b * lines.stride()], values[a * lines.stride()])) return false;
      }
      return false;
    };
    std::vector<int32_t> order(groups.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::sort(order, is_less_part);

    int32_t group = 0;
    for (size_t i = 0; i < order.size(); ++i) {
      if (i > 0 && is_less_part(order[i - 1], order[i])) ++group;
      groups[order[i]] = group;
    }
  }

  int64_t axis_;
  bool sorted_;
};

}  // namespace

TensorRef unique_inverse(const Arg& x, int64_t axis, bool sorted) {
  return add_node({.name = "unique_inverse",
                   .attributes = {{"axis", axis}, {"sorted", sorted}},
                   .primitive = std::make_shared<UniqueInverse>(axis, sorted),
                   .crosses_samples = x.tensor().shape().batched()},
                  {x});
}

Unique unique(const Arg& x, int64_t axis, bool sorted) {
  const TensorRef inverse = unique_inverse(x, axis, sorted);
  const Graph graph = inverse.graph();
  const Dim parts = inverse.shape().dim(0);
  const TensorRef none = zeros(graph, {size_from({maximum(max(inverse, {0}), -1) + 1, x.caller()})}, DType::kI32);

  const TensorRef indices = index_scatter(none + INT32_MAX, inverse, arange(graph, parts), 0, ScatterReduction::kMin);
  const TensorRef counts =
      index_scatter(none, inverse, zeros(graph, {parts}, DType::kI32) + 1, 0, ScatterReduction::kAdd);
  return {index_select(x, indices, axis), indices, counts, inverse};
}

}  // namespace lazuli
