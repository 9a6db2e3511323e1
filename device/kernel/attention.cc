#include "lazuli/device/kernel/attention.h"

#include <cmath>
#include <utility>
#include <vector>

#include "lazuli/device/tensor/shape_rules.h"

namespace lazuli {
namespace {

/// Builds an attention kernel from its views.
class AttentionKernelBuilder {
 public:
  AttentionKernelBuilder(KernelKind kind, const AttentionOperands& tensors)
      : tensors_(tensors), kernel_(make_kernel(kind, domain_for(tensors), {}, {})), axes_(kernel_) {}

  View like_q(const Operand& operand) const { return matrices(operand, axes_.query, axes_.depth); }
  View like_k(const Operand& operand) const { return matrices(operand, axes_.key, axes_.depth); }
  View like_v(const Operand& operand) const { return matrices(operand, axes_.key, axes_.width); }
  View like_y(const Operand& operand) const { return matrices(operand, axes_.query, axes_.width); }

  /// It points at the first of each query's two floats.
  View statistics() const {
    View view = like_y(tensors_.statistics);
    view.strides[axes_.width] = 0;
    return view;
  }

  /// The kernel whose inputs are q, k and v, then `further_inputs`, and last the mask.
  Kernel build(const std::vector<View>& further_inputs, std::vector<View> outputs,
               const AttentionSettings& settings) const {
    Kernel kernel = kernel_;
    kernel.inputs = {like_q(tensors_.q), like_k(tensors_.k), like_v(tensors_.v)};
    kernel.inputs.insert(kernel.inputs.end(), further_inputs.begin(), further_inputs.end());
    if (tensors_.mask) kernel.inputs.push_back(mask());
    kernel.outputs = std::move(outputs);
    const double scale = settings.scale.value_or(1 / std::sqrt(static_cast<double>(tensors_.q.shape()[-1])));
    kernel.attention = {.causal = settings.causal, .has_mask = tensors_.mask.has_value(), .scale = scale};
    kernel.attention_rule = settings.rule;
    return kernel;
  }

 private:
  static Shape domain_for(const AttentionOperands& tensors) {
    Sizes sizes = tensors.y.shape().sizes();
    sizes.insert(sizes.end() - 1, {tensors.k.shape()[-2], tensors.k.shape()[-1]});
    return Shape(sizes);
  }

  /// The mask broadcasts to the domain without its depth and width.
  View mask() const {
    View view = broadcast_view(*tensors_.mask, tensors_.y.shape());
    view.strides.resize(kernel_.rank(), 0);
    return view;
  }

  /// A stack of matrices, whose rows and columns run along two axes of the domain.
  View matrices(const Operand& operand, int row_axis, int column_axis) const {
    View view = broadcast_view(operand, tensors_.y.shape());
    view.strides.resize(axes_.query);
    view.strides.resize(kernel_.rank(), 0);
    view.strides[row_axis] = last_size(operand.shape());
    view.strides[column_axis] = 1;
    return view;
  }

  const AttentionOperands& tensors_;
  Kernel kernel_;
  AttentionAxes axes_;
};

}  // namespace

Shape attention_statistics_shape(const Shape& y) { return with_size(y, y.rank() - 1, 2); }

Kernel make_attention(const AttentionOperands& tensors, const AttentionSettings& settings) {
  const AttentionKernelBuilder builder(KernelKind::kAttention, tensors);
  return builder.build({}, {builder.like_y(tensors.y), builder.statistics()}, settings);
}

Kernel make_attention_backward(const AttentionOperands& tensors, const AttentionGradients& gradients,
                               const AttentionSettings& settings) {
  const AttentionKernelBuilder builder(KernelKind::kAttentionBackward, tensors);
  const std::vector inputs = {builder.like_y(tensors.y), builder.statistics(), builder.like_y(gradients.y)};
  const std::vector outputs = {builder.like_q(gradients.q), builder.like_k(gradients.k), builder.like_v(gradients.v)};
  return builder.build(inputs, outputs, settings);
}

}  // namespace lazuli
