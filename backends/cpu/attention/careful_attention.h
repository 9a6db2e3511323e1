// Attention term by term, in double. The tiles multiply what is hidden by a weight of 0, and divide by the total only
// at the end, so they can give NaN or infinity where the kernel's AttentionRule does not. Whatever they leave not
// finite is computed again here.
#pragma once

#include <algorithm>
#include <cmath>
#include <span>

#include "lazuli/backends/cpu/attention/head.h"

namespace lazuli::cpu {

template <typename T>
class CarefulAttention {
 public:
  /// `scratch` has scratch_doubles().
  CarefulAttention(const Kernel& kernel, const Head<T>& head, double* scratch)
      : kernel_(kernel), head_(head), weights_(scratch, sizes_.keys), gradients_(scratch + sizes_.keys, sizes_.keys) {}

  static int64_t scratch_doubles(const HeadSizes& sizes) { return 2 * sizes.keys; }

  /// Computes one query's result. Its statistics make the backward tiles give it weights of 0 if it has those, and
  /// otherwise NaN, which brings them here too.
  void forward(int64_t query) const {
    const bool has_weights = weigh(query);
    for (int64_t column = 0; column < sizes_.width; ++column) {
      double sum = 0;
      for (int64_t key = 0; key < sizes_.keys; ++key) {
        if (!is_hidden(query, key)) sum += (is_cleared(key) ? 0 : weights_[key]) * head_.v(key, column);
      }
      head_.y(query, column) = static_cast<T>(sum);
    }
    head_.statistics(query, 0) = 0;
    head_.statistics(query, 1) = has_weights ? NAN : 1;
  }

  /// Computes all three gradients.
  void backward() const {
    clear(head_.dq, sizes_.queries, sizes_.depth);
    clear(head_.dk, sizes_.keys, sizes_.depth);
    clear(head_.dv, sizes_.keys, sizes_.width);
    for (int64_t query = 0; query < sizes_.queries; ++query) add_gradients_of(query);
  }

 private:
  static void clear(const HeadMatrix<T>& matrix, int64_t rows, int64_t columns) {
    for (int64_t i = 0; i < rows * columns; ++i) matrix(i / columns, i % columns) = 0;
  }

  static double dot(const HeadMatrix<T>& a, int64_t a_row, const HeadMatrix<T>& b, int64_t b_row, int64_t columns) {
    double sum = 0;
    for (int64_t i = 0; i < columns; ++i) sum += static_cast<double>(a(a_row, i)) * b(b_row, i);
    return sum;
  }

  static void add_row(const HeadMatrix<T>& to, int64_t to_row, double factor, const HeadMatrix<T>& from,
                      int64_t from_row, int64_t columns) {
    for (int64_t i = 0; i < columns; ++i) to(to_row, i) += static_cast<T>(factor * from(from_row, i));
  }

  T mask_at(int64_t query, int64_t key) const { return head_.mask ? (*head_.mask)(query, key) : 0; }

  bool is_hidden(int64_t query, int64_t key) const {
    if (kernel_.attention->causal != 0 && key > query) return true;
    return kernel_.attention_rule == AttentionRule::kHidesKeys && mask_at(query, key) == -INFINITY;
  }

  /// Whether the rule replaces this key's current weight by 0.
  bool is_cleared(int64_t key) const {
    return kernel_.attention_rule == AttentionRule::kPlainZeroIfNan && std::isnan(weights_[key]);
  }

  /// It is rounded to T, so that it overflows, and is swamped by a huge mask, as it is in the tiles.
  T score(int64_t query, int64_t key) const {
    if (is_hidden(query, key)) return -INFINITY;
    return static_cast<T>(kernel_.attention->scale * dot(head_.q, query, head_.k, key, sizes_.depth) +
                          mask_at(query, key));
  }

  /// Computes the weights of a query. Returns false if they are 0 because it has no score above -inf.
  bool weigh(int64_t query) const {
    double largest = -INFINITY;
    for (int64_t key = 0; key < sizes_.keys; ++key) {
      weights_[key] = score(query, key);
      if (weights_[key] > largest || std::isnan(weights_[key])) largest = weights_[key];
    }

    const AttentionRule rule = kernel_.attention_rule;
    if (largest == -INFINITY && (rule == AttentionRule::kHidesKeys || rule == AttentionRule::kPlainZeroIfEmpty)) {
      std::ranges::fill(weights_, 0);
      return false;
    }

    double total = 0;
    for (double& weight : weights_) {
      weight = std::exp(weight - largest);
      total += weight;
    }
    for (double& weight : weights_) weight /= total;
    return true;
  }

  void add_gradients_of(int64_t query) const {
    const bool has_weights = weigh(query);
    double mean = 0;
    for (int64_t key = 0; key < sizes_.keys; ++key) {
      if (is_hidden(query, key)) continue;
      gradients_[key] = is_cleared(key) ? 0 : dot(head_.dy, query, head_.v, key, sizes_.width);
      mean += weights_[key] * gradients_[key];
      add_row(head_.dv, key, is_cleared(key) ? 0 : weights_[key], head_.dy, query, sizes_.width);
    }

    for (int64_t key = 0; key < sizes_.keys; ++key) {
      if (is_hidden(query, key)) continue;
      const double by_product = has_weights ? kernel_.attention->scale * weights_[key] * (gradients_[key] - mean) : 0;
      add_row(head_.dq, query, by_product, head_.k, key, sizes_.depth);
      add_row(head_.dk, key, by_product, head_.q, query, sizes_.depth);
    }
  }

  const Kernel& kernel_;
  const Head<T>& head_;
  HeadSizes sizes_{kernel_, AttentionAxes(kernel_)};
  /// For the current query and each key: the weight, and the gradient by it.
  std::span<double> weights_;
  std::span<double> gradients_;
};

}  // namespace lazuli::cpu
