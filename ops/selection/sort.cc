#include "lazuli/ops/selection/sort.h"

#include <algorithm>

#include "lazuli/base/status.h"
#include "lazuli/device/kernel/host_operations.h"
#include "lazuli/device/tensor/lines.h"
#include "lazuli/graph/operation.h"
#include "lazuli/ops/indexing/gather.h"
#include "lazuli/ops/selection/order.h"

namespace lazuli {
namespace {

Attributes sort_attributes(int64_t axis, bool descending, std::optional<Dim> count) {
  Attributes attributes = {{"axis", axis}, {"descending", descending}};
  if (count) attributes.emplace_back("count", attribute_of(*count));
  return attributes;
}

/// Inputs: x.
class Argsort final : public HostOperation {
 public:
  Argsort(int64_t axis, bool descending, std::optional<Dim> count)
      : HostOperation("Argsort", sort_attributes(axis, descending, count)),
        axis_(axis),
        descending_(descending),
        count_(count) {}

  absl::StatusOr<TensorType> result_type(Operands inputs) const override {
    const Shape& x = inputs[0].shape();
    LZ_ASSIGN_OR_RETURN(const int axis, resolve_axis(axis_, x));
    if (is_less(INT32_MAX, x.dim(axis))) return invalid("an i32 cannot count to %s", x.dim(axis).to_string());
    const Dim count = count_.value_or(x.dim(axis));
    if (is_less(count, 0) || is_less(x.dim(axis), count))
      return invalid("it cannot take %s of the %s elements along axis %d", count.to_string(), x.dim(axis).to_string(),
                     axis_);
    return TensorType{DType::kI32, with_size(x, axis, count)};
  }

  absl::Status compute(std::span<const HostTensor> inputs, const HostTensor& output) const override {
    visit_wide_dtype(inputs[0].type.dtype, [&]<typename T>(T) { sort_lines<T>(inputs[0], output); });
    return absl::OkStatus();
  }

 private:
  template <typename T>
  void sort_lines(const HostTensor& x, const HostTensor& output) const {
    struct Entry {
      T value;
      int32_t position;
    };
    const auto is_earlier = [descending = descending_](const Entry& a, const Entry& b) {
      if (comes_before(a.value, b.value)) return !descending;
      return comes_before(b.value, a.value) ? descending : a.position < b.position;
    };

    const int axis = from_front(axis_, x.shape());
    const Lines from(x.shape(), axis);
    const Lines to(output.shape(), axis);
    std::vector<Entry> entries(from.length());
    for (int64_t line = 0; line < from.count(); ++line) {
      const T* const values = static_cast<const T*>(x.data) + from.start_of(line);
      for (int32_t i = 0; i < from.length(); ++i) entries[i] = {values[i * from.stride()], i};

      // A heap passes over most elements with one comparison, but is slow to sort many.
      if (to.length() < from.length() / 8) {
        std::ranges::partial_sort(entries, entries.begin() + to.length(), is_earlier);
      } else {
        std::ranges::sort(entries, is_earlier);
      }
      int32_t* const order = static_cast<int32_t*>(output.data) + to.start_of(line);
      for (int64_t i = 0; i < to.length(); ++i) order[i * to.stride()] = entries[i].position;
    }
  }

  int64_t axis_;
  bool descending_;
  std::optional<Dim> count_;
};

}  // namespace

TensorRef argsort(const Arg& x, int64_t axis, bool descending, std::optional<Dim> count) {
  const Shape shape = x.tensor().shape();
  return add_node({.name = "argsort",
                   .attributes = sort_attributes(axis, descending, count),
                   .primitive = std::make_shared<Argsort>(axis, descending, count),
                   .crosses_samples = shape.batched() && from_front(axis, shape) == 0},
                  {x});
}

Sorted sort(const Arg& x, int64_t axis, bool descending) {
  const TensorRef indices = argsort(x, axis, descending);
  return {gather(x, indices, axis), indices};
}

Sorted top_k(const Arg& x, Dim k, int64_t axis, bool largest) {
  const TensorRef indices = argsort(x, axis, largest, k);
  return {gather(x, indices, axis), indices};
}

}  // namespace lazuli
