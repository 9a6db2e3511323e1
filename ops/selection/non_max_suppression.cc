#include "lazuli/ops/selection/non_max_suppression.h"

#include <algorithm>

#include "lazuli/base/status.h"
#include "lazuli/device/kernel/host_operations.h"
#include "lazuli/device/tensor/shape_rules.h"
#include "lazuli/graph/operation.h"

namespace lazuli {
namespace {

template <typename T>
class Box {
 public:
  explicit Box(const T* corners)
      : low_{std::min(corners[0], corners[2]), std::min(corners[1], corners[3])},
        high_{std::max(corners[0], corners[2]), std::max(corners[1], corners[3])} {}

  bool overlaps(const Box& other, T max_overlap) const {
    const auto shared = [&](int axis) {
      return std::min(high_[axis], other.high_[axis]) - std::max(low_[axis], other.low_[axis]);
    };
    if (shared(0) <= 0 || shared(1) <= 0) return false;
    const T intersection = shared(0) * shared(1);
    return intersection / (area() + other.area() - intersection) > max_overlap;
  }

 private:
  T area() const { return (high_[0] - low_[0]) * (high_[1] - low_[1]); }

  std::array<T, 2> low_;
  std::array<T, 2> high_;
};

/// Inputs: boxes, scores, max_overlap, min_score.
class NonMaxSuppression final : public HostOperation {
 public:
  explicit NonMaxSuppression(Dim count)
      : HostOperation("NonMaxSuppression", Attributes{{"count", attribute_of(count)}}), count_(count) {}

  absl::StatusOr<TensorType> result_type(Operands inputs) const override {
    LZ_RETURN_IF_ERROR(expect_floats(inputs));
    const Shape& scores = inputs[1].shape();
    LZ_ASSIGN_OR_RETURN(const int last, resolve_axis(-1, scores));
    LZ_RETURN_IF_ERROR(expect_shape("the boxes", inputs[0], with_axis(scores, scores.rank(), 4)));
    for (const Operand& threshold : inputs.subspan(2)) LZ_RETURN_IF_ERROR(expect_shape("a threshold", threshold, {}));
    if (is_less(INT32_MAX, scores.dim(last))) return invalid("an i32 cannot count to %s", scores.dim(last).to_string());
    return TensorType{DType::kI32, with_size(scores, last, count_)};
  }

  absl::Status compute(std::span<const HostTensor> inputs, const HostTensor& output) const override {
    const std::span<int32_t> picked = output.values<int32_t>();
    std::ranges::fill(picked, -1);
    const int64_t count = output.shape()[-1];
    const auto pick = inputs[0].type.dtype == DType::kF64 ? pick_boxes<double> : pick_boxes<float>;
    for (int64_t set = 0; set * count < std::ssize(picked); ++set)
      pick(inputs, set, picked.subspan(set * count, count));
    return absl::OkStatus();
  }

 private:
  template <typename T>
  static void pick_boxes(std::span<const HostTensor> inputs, int64_t set, std::span<int32_t> picked) {
    const int64_t count = inputs[1].shape()[-1];
    const T* const corners = &inputs[0].values<T>()[set * count * 4];
    const T* const scores = &inputs[1].values<T>()[set * count];
    const T max_overlap = inputs[2].values<T>()[0];
    const T min_score = inputs[3].values<T>()[0];

    std::vector<int32_t> candidates;
    for (int32_t i = 0; i < count; ++i) {
      if (scores[i] > min_score || (scores[i] == -INFINITY && min_score == -INFINITY)) candidates.push_back(i);
    }
    std::ranges::stable_sort(candidates, [&](int32_t a, int32_t b) { return scores[a] > scores[b]; });

    std::vector<Box<T>> kept;
    for (const int32_t candidate : candidates) {
      const Box<T> box(corners + int64_t{4} * candidate);
      if (std::ranges::any_of(kept, [&](const Box<T>& better) { return better.overlaps(box, max_overlap); })) continue;
      picked[kept.size()] = candidate;
      kept.push_back(box);
      if (kept.size() == picked.size()) break;
    }
  }

  Dim count_;
};

}  // namespace

TensorRef non_max_suppression(const Arg& boxes, const Arg& scores, Dim count, const Arg& max_overlap,
                              const Arg& min_score) {
  return add_node({.name = "non_max_suppression",
                   .attributes = {{"count", attribute_of(count)}},
                   .primitive = std::make_shared<NonMaxSuppression>(count),
                   .crosses_samples = scores.tensor().shape() == Shape{kBatch}},
                  {boxes, scores, max_overlap, min_score});
}

}  // namespace lazuli
