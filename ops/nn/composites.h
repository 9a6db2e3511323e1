// The composite layers that the compiler or the trainer has to recognise by their class. Each is implemented in the
// source file of its builder.
#pragma once

#include "lazuli/graph/composite.h"
#include "lazuli/ops/nn/batch_norm.h"
#include "lazuli/ops/nn/convolution.h"
#include "lazuli/ops/reduction/reduce.h"
#include "lazuli/ops/shape/windows.h"

namespace lazuli {

/// Inputs: x, weights, and optionally a bias.
class ConvolutionLayer final : public Composite {
 public:
  ConvolutionLayer(int spatial_axes, bool transposed, ConvOptions options)
      : axes_(spatial_axes), transposed_(transposed), options_(std::move(options)) {}

  Attributes attributes() const;
  bool is_transposed() const { return transposed_; }
  const ConvOptions& options() const { return options_; }
  /// For weights that have passed the shape rule. `axis` counts the spatial axes.
  Window window(const Shape& weights, int axis) const;
  absl::StatusOr<TensorType> result_type(Operands inputs) const override;
  TensorRef decompose(const Decomposition& node) const override;

 private:
  absl::Status check_options() const;
  /// These two need options that have passed that check.
  absl::StatusOr<int64_t> output_channels(const Shape& x, const Shape& weights) const;
  absl::StatusOr<Dim> output_size(const Shape& x, const Shape& weights, int axis) const;

  int axes_;
  bool transposed_;
  ConvOptions options_;
};

/// Max or average pooling over two or three axes. Inputs: x.
class Pool final : public Composite {
 public:
  Pool(ReduceKind kind, int axes, Sizes size, Sizes stride, Sizes padding)
      : kind_(kind), axes_(axes), size_(std::move(size)), stride_(std::move(stride)), padding_(std::move(padding)) {}

  ReduceKind kind() const { return kind_; }
  Attributes attributes() const { return {{"size", size_}, {"stride", stride_}, {"padding", padding_}}; }
  absl::StatusOr<TensorType> result_type(Operands inputs) const override;
  TensorRef decompose(const Decomposition& node) const override;

 private:
  /// Pads `image` [n, height, width, channels] with the value `outside`, and returns its windows as
  /// [n, output rows, window height, output columns, window width, channels].
  TensorRef windows_of(const TensorRef& image, double outside) const;
  /// The maximum of each window, with size 1 on the axes of the window.
  TensorRef maximum_of(const TensorRef& image) const;

  /// Those of windows_of() that run through a window.
  std::vector<int64_t> window_axes() const;

  ReduceKind kind_;
  int axes_;
  Sizes size_;
  Sizes stride_;
  Sizes padding_;
};

/// Layer normalisation, with the inputs x, scale and bias. If it does not center, RMS normalisation, which has no bias.
class RowNormLayer final : public Composite {
 public:
  RowNormLayer(bool centers, double epsilon) : centers_(centers), epsilon_(epsilon) {}

  absl::StatusOr<TensorType> result_type(Operands inputs) const override;
  TensorRef decompose(const Decomposition& node) const override;

 private:
  bool centers_;
  double epsilon_;
};

class BatchNorm final : public Composite {
 public:
  enum Input : uint8_t { kX, kScale, kBias, kRunningMean, kRunningVariance };

  /// `can_update_statistics` says whether the running mean and variance are frozen parameters.
  BatchNorm(const BatchNormOptions& options, bool can_update_statistics)
      : options_(options), can_update_statistics_(can_update_statistics) {}

  const BatchNormOptions& options() const { return options_; }
  absl::StatusOr<TensorType> result_type(Operands inputs) const override;
  TensorRef decompose(const Decomposition& node) const override;

 private:
  BatchNormOptions options_;
  bool can_update_statistics_;
};

/// Inputs: x.
class Dropout final : public Composite {
 public:
  /// Nodes with different values of `stream` drop independently of each other.
  Dropout(double p, int32_t stream) : p_(p), stream_(stream) {}

  absl::StatusOr<TensorType> result_type(Operands inputs) const override;
  TensorRef decompose(const Decomposition& node) const override;

 private:
  double p_;
  int32_t stream_;
};

/// Inputs: a tensor whose type it takes.
class RandomTensor final : public Composite {
 public:
  RandomTensor(bool is_normal, int32_t stream) : is_normal_(is_normal), stream_(stream) {}
  absl::StatusOr<TensorType> result_type(Operands inputs) const override;
  TensorRef decompose(const Decomposition& node) const override;

 private:
  bool is_normal_;
  int32_t stream_;
};

}  // namespace lazuli
