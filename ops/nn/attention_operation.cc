#include "lazuli/ops/nn/attention_operation.h"

#include <algorithm>
#include <array>
#include <memory>

#include "lazuli/base/status.h"
#include "lazuli/device/kernel/attention.h"
#include "lazuli/device/kernel/recording.h"
#include "lazuli/device/tensor/shape_rules.h"
#include "lazuli/graph/basic_operations.h"
#include "lazuli/graph/graph_data.h"
#include "lazuli/ops/shape/sum_to.h"

namespace lazuli {
namespace {

constexpr size_t kMaskInput = 3;
/// AttentionBackward takes this many inputs after those of Attention.
constexpr size_t kBackwardExtras = 3;

/// `stack` with matrices of another size.
Shape with_matrices(const Shape& stack, int64_t rows, int64_t columns) {
  return with_size(with_size(stack, stack.rank() - 2, rows), stack.rank() - 1, columns);
}

absl::StatusOr<TensorType> attention_type(Operands inputs) {
  if (inputs.size() != kMaskInput + 1) LZ_RETURN_IF_ERROR(expect_count(inputs, kMaskInput));
  LZ_RETURN_IF_ERROR(expect_floats(inputs));
  const Shape& q = inputs[0].shape();
  const Shape& k = inputs[1].shape();
  const Shape& v = inputs[2].shape();
  const auto refuse = [&](const char* reason) {
    return invalid("q %s, k %s and v %s: %s", q.to_string(), k.to_string(), v.to_string(), reason);
  };

  for (const Shape& each : {q, k, v}) {
    if (each.rank() < (each.batched() ? 3 : 2)) return refuse("each needs a length and a depth, beside the batch");
  }
  if (q[-1] != k[-1]) return refuse("q and k differ in depth");
  if (k[-2] != v[-2]) return refuse("k and v differ in length");

  // The scores have the leading axes of q and k, and the result has those of v too.
  const absl::StatusOr<Shape> scores = broadcast(with_matrices(q, q[-2], k[-2]), with_matrices(k, 1, 1));
  const absl::StatusOr<Shape> result = scores.ok() ? broadcast(*scores, with_matrices(v, 1, 1)) : scores;
  if (!result.ok()) return refuse("the leading axes do not broadcast with the batch first");

  if (inputs.size() > kMaskInput) {
    const Shape& mask = inputs[kMaskInput].shape();
    if (broadcast(*scores, mask).value_or(Shape()) != *scores) {
      return invalid("the mask %s does not broadcast to the scores %s", mask.to_string(), scores->to_string());
    }
  }
  return TensorType{inputs[0].type.dtype, with_matrices(*result, q[-2], v[-1])};
}

TensorType statistics_type(const TensorType& y) { return {y.dtype, attention_statistics_shape(y.shape)}; }

/// The type of the gradient by q, k or v before it is summed over the axes along which that input was broadcast.
TensorType unsummed_gradient_type(const Operand& input, const TensorType& y) {
  return {y.dtype, with_matrices(y.shape, input.shape()[-2], input.shape()[-1])};
}

AttentionOperands attention_operands(Operands inputs, const Operand& y, const Operand& statistics) {
  const std::optional<Operand> mask = inputs.size() > kMaskInput ? std::optional(inputs[kMaskInput]) : std::nullopt;
  return {inputs[0], inputs[1], inputs[2], mask, y, statistics};
}

/// The same with results that have types but no tensors yet.
AttentionOperands planned_operands(Operands inputs) {
  const TensorType y = *attention_type(inputs);
  return attention_operands(inputs, {.type = y}, {.type = statistics_type(y)});
}

Attributes attributes_of(const AttentionSettings& settings) {
  constexpr std::array kRuleNames = {"hides_keys", "plain", "plain_zero_if_empty", "plain_zero_if_nan"};
  Attributes attributes = {{"causal", settings.causal}};
  if (settings.scale) attributes.emplace_back("scale", *settings.scale);
  if (settings.rule != AttentionRule::kHidesKeys)
    attributes.emplace_back("rule", kRuleNames[static_cast<size_t>(settings.rule)]);
  return attributes;
}

/// The rule for a derivative that the kernels do not have. The compiler decomposes attention wherever it foresees one.
TensorRef refuse_derivative(const Backward& backward) {
  const absl::Status cause = absl::UnimplementedError("its kernel has only first derivatives, by q, k and v");
  return GraphData::of(backward.input())->fail("attention", cause, {});
}

/// The gradients by q, k and v. The rule is asked for each in turn, and the three answers share one node.
std::vector<TensorRef> attention_gradients(const Backward& backward, const AttentionSettings& settings) {
  std::vector<TensorRef> inputs = backward.inputs;
  inputs.insert(inputs.end(), {backward.outputs[0], backward.outputs[1], backward.gradients[0]});

  GraphData& graph = *GraphData::of(backward.input());
  const int newest_input = std::max(GraphData::node_of(backward.outputs[1]), GraphData::node_of(backward.gradients[0]));
  for (int index = graph.size() - 1; index > newest_input; --index) {
    const Node& node = graph.nodes[index];
    if (is_a<AttentionBackward>(node) && std::ranges::equal(node.inputs, inputs, {}, {}, GraphData::node_of)) {
      return results_of(graph.ref(index));
    }
  }

  return add_tuple({.primitive = std::make_shared<AttentionBackward>(settings), .gradient = refuse_derivative},
                   std::vector<Arg>(inputs.begin(), inputs.end()), 3);
}

}  // namespace

Attention::Attention(const AttentionSettings& settings)
    : DeviceOperation("Attention", attributes_of(settings)), settings_(settings) {}

absl::StatusOr<TensorType> Attention::result_type(Operands inputs) const { return attention_type(inputs); }

void Attention::emit(Recorder& recorder, Operands inputs, const Operand& output) const {
  // The kernel cannot add to its output.
  const Operand y = output.accumulate ? recorder.temporary(output.type) : output;
  AttentionForward(settings_).emit_results(recorder, inputs, {y, recorder.temporary(statistics_type(y.type))});
  if (output.accumulate) recorder.copy(y.shape(), dense_view(y), dense_view(output));
}

Kernel Attention::forward_kernel(Operands inputs) const { return make_attention(planned_operands(inputs), settings_); }

Kernel Attention::backward_kernel(Operands inputs) const {
  const AttentionOperands operands = planned_operands(inputs);
  const auto gradient_by = [&](const Operand& x) {
    return Operand{.type = unsummed_gradient_type(x, operands.y.type)};
  };
  const AttentionGradients gradients = {operands.y, gradient_by(operands.q), gradient_by(operands.k),
                                        gradient_by(operands.v)};
  return make_attention_backward(operands, gradients, settings_);
}

AttentionForward::AttentionForward(const AttentionSettings& settings)
    : TupleOperation("AttentionForward", attributes_of(settings)), settings_(settings) {}

absl::StatusOr<TensorTypes> AttentionForward::result_types(Operands inputs) const {
  LZ_ASSIGN_OR_RETURN(const TensorType y, attention_type(inputs));
  return TensorTypes{y, statistics_type(y)};
}

void AttentionForward::emit_results(Recorder& recorder, Operands inputs, Operands outputs) const {
  const AttentionOperands operands = attention_operands(inputs, outputs[0], outputs[1]);
  Recording::of(recorder).record(make_attention(operands, settings_));
}

AttentionBackward::AttentionBackward(const AttentionSettings& settings)
    : TupleOperation("AttentionBackward", attributes_of(settings)), settings_(settings) {}

absl::StatusOr<TensorTypes> AttentionBackward::result_types(Operands inputs) const {
  if (inputs.size() < kBackwardExtras) return expect_count(inputs, kMaskInput + kBackwardExtras);
  LZ_RETURN_IF_ERROR(expect_floats(inputs));
  LZ_ASSIGN_OR_RETURN(const TensorType y, attention_type(inputs.first(inputs.size() - kBackwardExtras)));

  const Operands extras = inputs.last(kBackwardExtras);
  LZ_RETURN_IF_ERROR(expect_shape("y", extras[0], y.shape));
  LZ_RETURN_IF_ERROR(expect_shape("the statistics", extras[1], attention_statistics_shape(y.shape)));
  LZ_RETURN_IF_ERROR(expect_shape("the gradient", extras[2], y.shape));
  return TensorTypes{unsummed_gradient_type(inputs[0], y), unsummed_gradient_type(inputs[1], y),
                     unsummed_gradient_type(inputs[2], y)};
}

void AttentionBackward::emit_results(Recorder& recorder, Operands inputs, Operands outputs) const {
  const Operands extras = inputs.last(kBackwardExtras);
  const Operands forward_inputs = inputs.first(inputs.size() - kBackwardExtras);
  const AttentionOperands operands = attention_operands(forward_inputs, extras[0], extras[1]);
  const AttentionGradients gradients = {extras[2], outputs[0], outputs[1], outputs[2]};
  Recording::of(recorder).record(make_attention_backward(operands, gradients, settings_));
}

TensorRef differentiable_attention(const std::vector<TensorRef>& inputs, const AttentionSettings& settings) {
  const auto gradient = [settings](const Backward& backward) {
    if (backward.which == kMaskInput) return refuse_derivative(backward);
    return sum_to(attention_gradients(backward, settings)[backward.which], backward.input().shape());
  };
  return add_tuple({.primitive = std::make_shared<AttentionForward>(settings), .gradient = gradient},
                   std::vector<Arg>(inputs.begin(), inputs.end()), 2)[0];
}

}  // namespace lazuli
