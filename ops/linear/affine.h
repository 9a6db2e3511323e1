// Fully connected layers.
#pragma once

#include <cstdint>
#include <string_view>

#include "lazuli/graph/graph.h"

namespace lazuli {

/// The parameters NAME.weight [inputs, outputs], uniform within ±1/√inputs, and NAME.bias [outputs], zero.
/// Applying one layer to several tensors shares them.
class Affine {
 public:
  Affine(Graph graph, std::string_view name, int64_t inputs, int64_t outputs, DType dtype = DType::kF32,
         Caller caller = Caller::current());

  /// matmul(x, weight) + bias.
  TensorRef operator()(const Arg& x) const;
  /// sparse_matmul(indices, weight) + bias.
  TensorRef sparse(const Arg& indices) const;

  const TensorRef& weight() const { return weight_; }
  const TensorRef& bias() const { return bias_; }

 private:
  TensorRef weight_;
  TensorRef bias_;
};

/// A new Affine layer, as wide as x's last axis and of its type, applied to x.
TensorRef affine(std::string_view name, const Arg& x, int64_t outputs);

}  // namespace lazuli
