// Layers that bring their own parameters, as `affine` does: each adds them under `name`, in x's type, and applies the
// operation. Weights start uniform within ±1/√(the inputs of one output), scales at 1, and biases at 0.
#pragma once

#include <cstdint>
#include <string_view>

#include "lazuli/ops/nn/attention.h"
#include "lazuli/ops/nn/batch_norm.h"
#include "lazuli/ops/nn/convolution.h"

namespace lazuli {

/// NAME.weight and NAME.bias.
TensorRef conv2d(std::string_view name, const Arg& x, int64_t filters, const PerAxis& kernel,
                 const ConvOptions& options = {});
TensorRef conv1d(std::string_view name, const Arg& x, int64_t filters, int64_t kernel, const ConvOptions& options = {});
TensorRef conv3d(std::string_view name, const Arg& x, int64_t filters, const PerAxis& kernel,
                 const ConvOptions& options = {});
TensorRef conv_transpose3d(std::string_view name, const Arg& x, int64_t filters, const PerAxis& kernel,
                           const ConvOptions& options = {});
TensorRef conv_transpose2d(std::string_view name, const Arg& x, int64_t filters, const PerAxis& kernel,
                           const ConvOptions& options = {});
TensorRef conv_transpose1d(std::string_view name, const Arg& x, int64_t filters, int64_t kernel,
                           const ConvOptions& options = {});

/// NAME.weight and NAME.bias, and the frozen NAME.running_mean and NAME.running_var.
TensorRef batch_norm(std::string_view name, const Arg& x, const BatchNormOptions& options = {});
/// NAME.weight and NAME.bias.
TensorRef layer_norm(std::string_view name, const Arg& x, double epsilon = 1e-5);
/// NAME.weight.
TensorRef rms_norm(std::string_view name, const Arg& x, std::optional<double> epsilon = std::nullopt);

/// NAME.weight [count, width], normal with deviation 1.
TensorRef embedding(std::string_view name, const Arg& indices, int64_t count, int64_t width, DType dtype = DType::kF32);

/// Attention of x [batch, length, width] to itself, in `heads` that share the width, between the affine layers
/// NAME.query, NAME.key and NAME.value, and NAME.out.
TensorRef self_attention(std::string_view name, const Arg& x, int64_t heads, const AttentionOptions& options = {});
/// `mask` broadcasts to [batch, heads, length, length].
TensorRef self_attention(std::string_view name, const Arg& x, int64_t heads, const Arg& mask,
                         const AttentionOptions& options = {});

}  // namespace lazuli
