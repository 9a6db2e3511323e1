#include "lazuli/ops/indexing/scatter_on_host.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "lazuli/base/status.h"
#include "lazuli/device/kernel/host_operations.h"
#include "lazuli/device/kernel/recorder.h"
#include "lazuli/device/tensor/lines.h"
#include "lazuli/graph/operation.h"

namespace lazuli {
namespace {

/// Calls visit(from, to, position) for each index that is present: where it lies in `indices`, the place that it names
/// in a tensor of `target`, and its position along the axis.
void for_each_index(const HostTensor& indices, const Shape& target, int axis, const auto& visit) {
  const Lines sources(indices.shape(), axis);
  const Lines places(target, axis);
  for (int64_t line = 0; line < sources.count(); ++line) {
    const int64_t first_source = sources.start_of(line);
    const int64_t first_place = places.start_of(line);
    for (int64_t position = 0; position < sources.length(); ++position) {
      const int64_t from = first_source + position * sources.stride();
      const int32_t index = static_cast<const int32_t*>(indices.data)[from];
      if (index >= 0 && index < places.length()) visit(from, first_place + index * places.stride(), position);
    }
  }
}

/// A copy, with the check on the device, whose error names the input and the row. Inputs: indices.
class CheckedIndices final : public DeviceOperation {
 public:
  explicit CheckedIndices(int64_t limit)
      : DeviceOperation("CheckedIndices", Attributes{{"limit", limit}}), limit_(limit) {}

  absl::StatusOr<TensorType> result_type(Operands inputs) const override { return inputs[0].type; }
  void emit(Recorder& recorder, Operands inputs, const Operand& output) const override {
    recorder.check_indices(inputs[0], limit_);
    recorder.copy(output.shape(), dense_view(inputs[0]), dense_view(output));
  }

 private:
  int64_t limit_;
};

TensorRef checked(const TensorRef& indices, int64_t limit) {
  return add_builtin(std::make_shared<CheckedIndices>(limit), {indices}, nullptr);
}

/// Inputs: indices.
class LastWriters final : public HostOperation {
 public:
  LastWriters(int axis, int64_t size)
      : HostOperation("LastWriters", Attributes{{"axis", axis}, {"size", size}}), axis_(axis), size_(size) {}

  absl::StatusOr<TensorType> result_type(Operands inputs) const override {
    return TensorType{DType::kI32, with_size(inputs[0].shape(), axis_, size_)};
  }

  absl::Status compute(std::span<const HostTensor> inputs, const HostTensor& output) const override {
    const std::span<int32_t> writers = output.values<int32_t>();
    std::ranges::fill(writers, -1);
    for_each_index(inputs[0], output.shape(), axis_, [&](int64_t /*from*/, int64_t to, int64_t position) {
      writers[to] = static_cast<int32_t>(position);
    });
    return absl::OkStatus();
  }

 private:
  int axis_;
  int64_t size_;
};

/// Integers wrap around, and NaN passes through a maximum.
template <typename T>
T combined(ScatterReduction reduction, T a, T b) {
  using Wrapping = std::conditional_t<std::integral<T>, uint64_t, T>;
  if (reduction == ScatterReduction::kAdd) return static_cast<T>(static_cast<Wrapping>(a) + static_cast<Wrapping>(b));
  if (reduction == ScatterReduction::kMul) return static_cast<T>(static_cast<Wrapping>(a) * static_cast<Wrapping>(b));
  if (std::isnan(b)) return b;
  return reduction == ScatterReduction::kMax ? std::max(a, b) : std::min(a, b);
}

/// Inputs: x, indices, updates.
class ScatterReduce final : public HostOperation {
 public:
  ScatterReduce(int axis, ScatterReduction reduction)
      : HostOperation("ScatterReduce",
                      Attributes{{"", kScatterReductionNames[static_cast<size_t>(reduction)]}, {"axis", axis}}),
        axis_(axis),
        reduction_(reduction) {}

  absl::StatusOr<TensorType> result_type(Operands inputs) const override { return inputs[0].type; }

  absl::Status compute(std::span<const HostTensor> inputs, const HostTensor& output) const override {
    std::memcpy(output.data, inputs[0].data, output.type.bytes());
    visit_wide_dtype(output.type.dtype, [&]<typename T>(T) {
      const std::span<T> result = output.values<T>();
      const std::span<const T> updates = inputs[2].values<T>();
      for_each_index(inputs[1], output.shape(), axis_, [&](int64_t from, int64_t to, int64_t /*position*/) {
        result[to] = combined(reduction_, result[to], updates[from]);
      });
    });
    return absl::OkStatus();
  }

 private:
  int axis_;
  ScatterReduction reduction_;
};

}  // namespace

TensorRef last_writers(const TensorRef& indices, int axis, int64_t size) {
  return add_builtin(std::make_shared<LastWriters>(axis, size), {checked(indices, size)}, nullptr);
}

TensorRef reduce_on_host(const TensorRef& x, const TensorRef& indices, const TensorRef& updates, int axis,
                         ScatterReduction reduction, GradientRule gradient) {
  return add_builtin(std::make_shared<ScatterReduce>(axis, reduction), {x, checked(indices, x.shape()[axis]), updates},
                     std::move(gradient));
}

}  // namespace lazuli
