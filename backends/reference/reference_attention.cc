#include "lazuli/backends/reference/reference_attention.h"

#include <cmath>
#include <limits>
#include <vector>

#include "lazuli/backends/reference/kernel_access.h"
#include "lazuli/backends/reference/reference_arithmetic.h"
#include "lazuli/device/kernel/attention.h"

namespace lazuli::reference {
namespace {

constexpr double kHiddenScore = -std::numeric_limits<double>::infinity();

/// The attention at one point of the leading axes. Queries are counted by i, and keys by j.
class AttentionHead {
 public:
  AttentionHead(const Kernel& kernel, const KernelAccess& access, const Coordinates& point)
      : kernel_(kernel), access_(access), point_(point) {}

  /// The backward kernel computes the weights again, in double, so nothing needs to be stored in the statistics.
  void forward() const {
    const Matrix y = matrix(kernel_.outputs[0], axes_.query, axes_.width);
    for (int64_t i = 0; i < queries_; ++i) {
      const std::vector<double> weights = weights_of(i);
      for (int64_t column = 0; column < width_; ++column) {
        double sum = 0;
        for (int64_t j = 0; j < keys_; ++j) {
          if (!is_hidden(i, j)) sum += weights[j] * v_(j, column);
        }
        y.set(i, column, sum);
      }
    }
  }

  void backward() const {
    constexpr int kGradientInput = 5;
    const Matrix dy = matrix(kernel_.inputs[kGradientInput], axes_.query, axes_.width);
    const std::vector<int64_t> seen_keys = find_seen_keys();
    std::vector<double> dq(queries_ * depth_);
    std::vector<double> dk(keys_ * depth_);
    std::vector<double> dv(keys_ * width_);

    for (int64_t i = 0; i < queries_; ++i) {
      const std::vector<double> weights = weights_of(i);

      // The gradients by the weights, and their weighted mean, which equals Σ dy[i] * y[i].
      std::vector<double> weight_gradients(keys_);
      double mean = 0;
      for (const int64_t j : seen_keys) {
        for (int64_t column = 0; column < width_; ++column) {
          weight_gradients[j] += dy(i, column) * v_(j, column);
          dv[j * width_ + column] += weights[j] * dy(i, column);
        }
        mean += weights[j] * weight_gradients[j];
      }

      for (const int64_t j : seen_keys) {
        const double score_gradient = is_hidden(i, j) ? 0 : weights[j] * (weight_gradients[j] - mean);
        for (int64_t column = 0; column < depth_; ++column) {
          dq[i * depth_ + column] += settings_.scale * score_gradient * k_(j, column);
          dk[j * depth_ + column] += settings_.scale * score_gradient * q_(i, column);
        }
      }
    }

    matrix(kernel_.outputs[0], axes_.query, axes_.depth).set_all(dq, depth_);
    matrix(kernel_.outputs[1], axes_.key, axes_.depth).set_all(dk, depth_);
    matrix(kernel_.outputs[2], axes_.key, axes_.width).set_all(dv, width_);
  }

 private:
  /// What a view shows of this head.
  struct Matrix {
    const KernelAccess& access;
    const View& view;
    int64_t start;
    int64_t row_stride;
    int64_t column_stride;

    int64_t position(int64_t row, int64_t column) const { return start + row * row_stride + column * column_stride; }
    double operator()(int64_t row, int64_t column) const { return access.read(view, position(row, column)); }
    void set(int64_t row, int64_t column, double value) const { access.write(view, position(row, column), value); }

    void set_all(const std::vector<double>& values, int64_t columns) const {
      for (int64_t at = 0; at < std::ssize(values); ++at) set(at / columns, at % columns, values[at]);
    }
  };

  Matrix matrix(const View& view, int row_axis, int column_axis) const {
    return {access_, view, KernelAccess::position(view, point_), view.strides[row_axis], view.strides[column_axis]};
  }

  double mask_at(int64_t i, int64_t j) const { return settings_.has_mask != 0 ? mask_(i, j) : 0; }

  bool is_hidden(int64_t i, int64_t j) const {
    return (settings_.causal != 0 && j > i) || mask_at(i, j) == kHiddenScore;
  }

  /// The keys that at least one query sees.
  std::vector<int64_t> find_seen_keys() const {
    std::vector<int64_t> seen;
    for (int64_t j = 0; j < keys_; ++j) {
      bool is_seen = false;
      for (int64_t i = 0; i < queries_ && !is_seen; ++i) is_seen = !is_hidden(i, j);
      if (is_seen) seen.push_back(j);
    }
    return seen;
  }

  /// It is rounded to the kernel's type before and after scaling, so that it overflows, and is swamped by a huge mask,
  /// as it is in the decomposition.
  double score(int64_t i, int64_t j) const {
    if (is_hidden(i, j)) return kHiddenScore;

    double dot = 0;
    for (int64_t column = 0; column < depth_; ++column) dot += q_(i, column) * k_(j, column);
    const DType dtype = kernel_.inputs[0].dtype;
    const auto product = static_cast<double>(rounded_to(dtype, dot));
    return static_cast<double>(rounded_to(dtype, settings_.scale * product + mask_at(i, j)));
  }

  /// The softmax of the scores of query i.
  std::vector<double> weights_of(int64_t i) const {
    std::vector<double> row(keys_);
    double largest = kHiddenScore;
    for (int64_t j = 0; j < keys_; ++j) {
      row[j] = score(i, j);
      largest = static_cast<double>(combined(Opcode::kMax, DType::kF64, largest, row[j]));
    }
    if (largest == kHiddenScore) return std::vector<double>(keys_, 0);

    double total = 0;
    for (double& element : row) {
      element = std::exp(element - largest);
      total += element;
    }
    for (double& element : row) element /= total;
    return row;
  }

  const Kernel& kernel_;
  const KernelAccess& access_;
  const Coordinates& point_;

  const lz_attention& settings_ = *kernel_.attention;
  AttentionAxes axes_{kernel_};
  int64_t queries_ = kernel_.extents[axes_.query];
  int64_t keys_ = kernel_.extents[axes_.key];
  int64_t depth_ = kernel_.extents[axes_.depth];
  int64_t width_ = kernel_.extents[axes_.width];

  Matrix q_ = matrix(kernel_.inputs[0], axes_.query, axes_.depth);
  Matrix k_ = matrix(kernel_.inputs[1], axes_.key, axes_.depth);
  Matrix v_ = matrix(kernel_.inputs[2], axes_.key, axes_.width);
  /// It is never read if there is no mask.
  Matrix mask_ = matrix(kernel_.inputs.back(), axes_.query, axes_.key);
};

void for_each_head(const Kernel& kernel, const Launch& launch, void (AttentionHead::*run)() const) {
  const KernelAccess access(kernel, launch);
  const auto is_leading = [&](int axis) { return axis < AttentionAxes(kernel).query; };
  access.for_each_point(access.origin(), is_leading,
                        [&](const Coordinates& point) { (AttentionHead(kernel, access, point).*run)(); });
}

}  // namespace

void run_attention(const Kernel& kernel, const Launch& launch) {
  for_each_head(kernel, launch, &AttentionHead::forward);
}

void run_attention_backward(const Kernel& kernel, const Launch& launch) {
  for_each_head(kernel, launch, &AttentionHead::backward);
}

}  // namespace lazuli::reference
