#include "whole_kernels.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <unordered_map>
#include <vector>

namespace {

using Point = std::array<int64_t, LZ_MAX_AXES>;

/// Visits the points along the first `axes` axes of the domain. The other coordinates stay 0.
void walk(const lz_kernel& kernel, int64_t batch, int axes, const auto& visit, Point point = {}, int axis = 0) {
  if (axis == axes) return visit(point);
  for (; point[axis] < lz_extent(&kernel, axis, batch); ++point[axis])
    walk(kernel, batch, axes, visit, point, axis + 1);
}

float* tensor_of(const lz_launch& launch, const lz_view& view) {
  const lz_address address = launch.tensors[view.tensor];
  return reinterpret_cast<float*>(static_cast<char*>(address.memory) + address.offset);
}

float* element_at(const lz_launch& launch, const lz_view& view, const Point& point) {
  int64_t position = view.offset;
  for (int axis = 0; axis < LZ_MAX_AXES; ++axis) position += view.strides[axis] * point[axis];
  return tensor_of(launch, view) + position;
}

/// The element of x at these input positions, and at the image, group and channel of `point`.
float* input_element(const lz_kernel& kernel, const lz_launch& launch, const lz_view& x, const Point& point,
                     const Point& positions) {
  const int group_axis = kernel.rank - 3;
  int64_t position = lz_input_origin(kernel.convolution, &x);
  for (const int axis : {0, group_axis, group_axis + 1}) position += point[axis] * x.strides[axis];
  for (int i = 0; i < kernel.convolution->spatial_rank; ++i) {
    position += positions[i] * lz_input_step(kernel.convolution, &x, i);
  }
  return tensor_of(launch, x) + position;
}

/// The element of x that `point` meets, or null in the padding.
float* input_met_at(const lz_kernel& kernel, const lz_launch& launch, const lz_view& x, const Point& point) {
  const int rank = kernel.convolution->spatial_rank;
  Point positions = {};
  for (int i = 0; i < rank; ++i) {
    const lz_spatial_axis& axis = kernel.convolution->axes[i];
    positions[i] = point[1 + i] * axis.stride + point[1 + rank + i] * axis.dilation - axis.padding;
    if (positions[i] < 0 || positions[i] >= axis.input_size) return nullptr;
  }
  return input_element(kernel, launch, x, point, positions);
}

/// A sum of 0 for each element of the result, which some may keep.
std::unordered_map<float*, double> empty_sums(const lz_kernel& kernel, const lz_launch& launch) {
  const lz_view& result = kernel.outputs[0];
  const int rank = kernel.convolution->spatial_rank;
  const bool is_input = kernel.kind == LZ_CONVOLUTION_BACKWARD_DATA;

  // For the input, the axes of the output positions count input positions here.
  lz_kernel loops = kernel;
  for (int i = 0; is_input && i < rank; ++i) loops.extents[1 + i] = kernel.convolution->axes[i].input_size;

  std::unordered_map<float*, double> sums;
  walk(loops, kernel.kind == LZ_CONVOLUTION_BACKWARD_FILTER ? 1 : launch.batch, kernel.rank, [&](const Point& point) {
    Point positions = {};
    std::copy_n(point.begin() + 1, rank, positions.begin());
    sums[is_input ? input_element(kernel, launch, result, point, positions) : element_at(launch, result, point)] = 0;
  });
  return sums;
}

/// One head of an attention kernel. Queries are counted by i, and keys by j.
class Head {
 public:
  Head(const lz_kernel& kernel, const lz_launch& launch, const Point& point)
      : kernel_(kernel), launch_(launch), point_(point) {}

  void forward() const {
    for (int64_t i = 0; i < queries_; ++i) {
      double largest = -INFINITY;
      double total = 0;
      std::vector<double> sums(width_);
      for (int64_t j = 0; j < keys_; ++j) {
        if (is_hidden(i, j)) continue;
        const double next_largest = std::max(largest, score(i, j));
        const double rescale = std::exp(largest - next_largest);
        const double weight = std::exp(score(i, j) - next_largest);
        for (int64_t c = 0; c < width_; ++c) sums[c] = sums[c] * rescale + weight * *at(input(kV), 0, j, 0, c);
        total = total * rescale + weight;
        largest = next_largest;
      }

      for (int64_t c = 0; c < width_; ++c) *at(output(0), i, 0, 0, c) = total == 0 ? 0 : sums[c] / total;
      float* const statistics = at(output(1), i, 0, 0, 0);
      statistics[0] = largest;
      statistics[1] = total;
    }
  }

  void backward() const {
    for (int64_t d = 0; d < depth_; ++d) {
      for (int64_t i = 0; i < queries_; ++i) *at(output(kQ), i, 0, d, 0) = 0;
      for (int64_t j = 0; j < keys_; ++j) *at(output(kK), 0, j, d, 0) = 0;
    }
    for (int64_t c = 0; c < width_; ++c) {
      for (int64_t j = 0; j < keys_; ++j) *at(output(kV), 0, j, 0, c) = 0;
    }

    for (int64_t i = 0; i < queries_; ++i) {
      for (int64_t j = 0; j < keys_; ++j) {
        if (!is_hidden(i, j)) add_gradients_of_pair(i, j);
      }
    }
  }

 private:
  /// The places of the inputs. The gradients by the first three have the same places among the outputs.
  enum : uint8_t { kQ, kK, kV, kY, kStatistics, kDy };

  const lz_view& input(int which) const { return kernel_.inputs[which]; }
  const lz_view& output(int which) const { return kernel_.outputs[which]; }

  float* at(const lz_view& view, int64_t query, int64_t key, int64_t depth, int64_t width) const {
    Point point = point_;
    std::ranges::copy(std::array{query, key, depth, width}, point.begin() + kernel_.rank - 4);
    return element_at(launch_, view, point);
  }

  double mask(int64_t i, int64_t j) const {
    return kernel_.attention->has_mask != 0 ? *at(input(kernel_.input_count - 1), i, j, 0, 0) : 0;
  }

  bool is_hidden(int64_t i, int64_t j) const {
    return (kernel_.attention->causal != 0 && j > i) || mask(i, j) == -INFINITY;
  }

  double score(int64_t i, int64_t j) const {
    double dot = 0;
    for (int64_t d = 0; d < depth_; ++d) dot += *at(input(kQ), i, 0, d, 0) * *at(input(kK), 0, j, d, 0);
    return kernel_.attention->scale * dot + mask(i, j);
  }

  void add_gradients_of_pair(int64_t i, int64_t j) const {
    const float* const statistics = at(input(kStatistics), i, 0, 0, 0);
    const double weight = std::exp(score(i, j) - statistics[0]) / statistics[1];

    double score_gradient = 0;
    for (int64_t c = 0; c < width_; ++c) {
      const double dy = *at(input(kDy), i, 0, 0, c);
      score_gradient += weight * dy * (*at(input(kV), 0, j, 0, c) - *at(input(kY), i, 0, 0, c));
      *at(output(kV), 0, j, 0, c) += weight * dy;
    }
    for (int64_t d = 0; d < depth_; ++d) {
      *at(output(kQ), i, 0, d, 0) += kernel_.attention->scale * score_gradient * *at(input(kK), 0, j, d, 0);
      *at(output(kK), 0, j, d, 0) += kernel_.attention->scale * score_gradient * *at(input(kQ), i, 0, d, 0);
    }
  }

  const lz_kernel& kernel_;
  const lz_launch& launch_;
  Point point_;
  int64_t queries_ = kernel_.extents[kernel_.rank - 4];
  int64_t keys_ = kernel_.extents[kernel_.rank - 3];
  int64_t depth_ = kernel_.extents[kernel_.rank - 2];
  int64_t width_ = kernel_.extents[kernel_.rank - 1];
};

}  // namespace

void run_convolution(const lz_kernel& kernel, const lz_launch& launch) {
  const lz_view& result = kernel.outputs[0];
  std::unordered_map<float*, double> sums = empty_sums(kernel, launch);
  walk(kernel, launch.batch, kernel.rank, [&](const Point& point) {
    const double second = *element_at(launch, kernel.inputs[1], point);
    if (kernel.kind == LZ_CONVOLUTION_BACKWARD_DATA) {
      float* const dx = input_met_at(kernel, launch, result, point);
      if (dx != nullptr) sums[dx] += *element_at(launch, kernel.inputs[0], point) * second;
    } else {
      const float* const x = input_met_at(kernel, launch, kernel.inputs[0], point);
      sums[element_at(launch, result, point)] += (x == nullptr ? 0 : *x) * second;
    }
  });
  for (const auto& [element, sum] : sums) *element = result.accumulate != 0 ? *element + sum : sum;
}

void run_attention(const lz_kernel& kernel, const lz_launch& launch) {
  walk(kernel, launch.batch, kernel.rank - 4, [&](const Point& point) {
    const Head head(kernel, launch, point);
    kernel.kind == LZ_ATTENTION ? head.forward() : head.backward();
  });
}
