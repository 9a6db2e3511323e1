#include "lazuli/tests/support/every_operation.h"

namespace lazuli::testing {
namespace {

/// From and to [batch, 4], with no attribute at its default.
TensorRef through_every_layer(TensorRef x, const TensorRef& index) {
  x = reshape(x, {kBatch, 2, 2});
  x = conv_transpose1d("a", conv1d("b", x, 4, 2, {.stride = 2, .padding = 2, .dilation = 2, .groups = 2}), 2, 2,
                       {.stride = 2, .output_padding = 1});
  x = self_attention("c", rms_norm("d", layer_norm("e", x, 0.5), 0.25), 1, {.causal = true});
  x = reshape(attention(x, x, x, slice(x, 2, 0, 2)), {kBatch, 1, 2, 5});
  x = conv2d("f", pad(resize(x, {3, 4}, ResizeMode::kBilinear, true), {1, 0, 2, 1}, PadMode::kReflect), 4, {2, 1},
             {.stride = {1, 2}});
  x = dropout(batch_norm("g", conv_transpose2d("h", x, 4, 1, {.padding = {1, 0}}), {.momentum = 0.5, .epsilon = 0.5}),
              0.25);
  x = avg_pool2d(max_pool2d(pad(x, {1, 0}, PadMode::kConstant, -2), 2, {1, 1}), {2, 1});
  x = global_max_pool(softplus(x, 2, 3)) + reshape(global_avg_pool(leaky_relu(x, 0.5), true), {kBatch, 4}) +
      embedding("i", index, 4, 4);
  const TensorRef wide = cast(x, DType::kF64) * 0.1 + x.graph().parameter("j", {4}, Init::normal(1), DType::kF64);
  x = cast(minimum(wide, kInf), DType::kF32) + gather(x, argmax(x, 1, true), 1) + min(x, {1}, true);
  x = softmax(index_select(x, argmax(x.graph().parameter("k", {4, 4}, Init::normal(1))), 1), 1, EmptyRow::kNan);
  x = batch_norm("l", x, {.frozen_statistics = true});
  for (const auto relation : {equal, not_equal, less, less_equal, greater, greater_equal}) {
    x = where(relation(reshape(index, {kBatch, 1}), 1), sin(x), cos(x));
  }
  const TensorRef losses = nll_loss(x, index, 1) + mean_over_labels(accuracy(x, index), index);
  return binary_cross_entropy_with_logits(gelu_tanh(pow(2, erf(x))), reshape(losses, {kBatch, 1}));
}

/// These three take and give [batch, 4] too.
TensorRef through_functions_and_transforms(TensorRef x) {
  using Function = TensorRef (*)(const Arg&);
  for (const Function f : std::vector<Function>{tan, asin, acos, atan, sinh, cosh, asinh, atanh, expm1, log1p})
    x = f(tanh(x) / 2);
  x = atan2(x, acosh(abs(x) + 2)) + einsum("bi,bj->bj", {x, x});
  const TensorRef frames = stft(x, x.graph().parameter("m", {2}, Init::normal(1)), 2, false);
  TensorRef volume = reshape(dft(reshape(frames, {kBatch, 4, 2}), true, true), {kBatch, 1, 3, 2, 1});
  volume = conv_transpose3d("n", volume, 1, 2, {.stride = {1, 2, 2}});
  volume = conv3d("o", max_pool3d(volume, 2, {.stride = 1}), 1, {1, 2, 1}, {.padding = {1, 0, 0}});
  return reshape(avg_pool3d(volume, {2, 1, 1}), {kBatch, 4});
}

TensorRef through_integers(TensorRef x, const TensorRef& slots) {
  Graph graph = x.graph();
  x = scatter(x, slots, slice(x, 1, 0, 2), 1, ScatterReduction::kMax) + sort(x, 1, true).values;
  const TensorRef order = bitwise_xor(bitwise_or(bitwise_and(arange(graph, 4), 1), 2), 1);
  x = index_scatter(x, unique_inverse(order, 0, false), x, 1, ScatterReduction::kAdd);
  const TensorRef picked = non_max_suppression(reshape(x, {kBatch, 1, 4}), slice(x, 1, 0, 1), 4, 0.5);

  const TensorRef bytes = quantize(x, 0.1, graph.constant(1, DType::kI8));
  const TensorRef weights = graph.parameter("p", {4, 4}, Init::constant(3), DType::kI8);
  const TensorRef convolved =
      integer_conv(reshape(bytes, {kBatch, 4, 1}), reshape(weights, {4, 4, 1}), 1, 2, {.stride = 2});
  const TensorRef sums = integer_matmul(bytes, weights, 1, 2) + reshape(convolved, {kBatch, 4}) + picked;
  return matmul(dequantize(sums, graph.constant(0.01), 0),
                dequantize_blocks(weights, graph.constant(0.1) + zeros(graph, {4, 2})));
}

TensorRef through_control(const TensorRef& x, const TensorRef& weights) {
  const RecurrentResults recurrent = gru("q", reshape(x, {kBatch, 2, 2}), 2, {.reverse = true});
  const TensorRef noise = random_uniform(weights) + random_normal(weights);
  const TensorRef total = sum(compress(noise, noise > 0, 0), {0}) + sum(recurrent.hidden, {1}, true);
  return cond(
      sum(weights, {0}) > 0, [&] { return Tensors{total + reshape(recurrent.outputs, {kBatch, 4})}; },
      [&] { return Tensors{x - total}; })[0];
}

}  // namespace

Graph graph_of_everything() {
  Graph graph;
  const TensorRef x = graph.input("x \"quoted\"\né", {kBatch, 4});
  const TensorRef slots = graph.input("slots", {kBatch, 2}, DType::kI32);
  const TensorRef index = reshape(slice(slots, 1, -1, 2), {kBatch});
  const TensorRef w = graph.parameter("w", {4, 4}, Init::normal(0.5));
  const TensorRef frozen = graph.parameter("add_20", {4}, Init::uniform(1));
  graph.freeze(frozen);
  TensorRef y =
      matmul(x, transpose(w, {1, 0})) + frozen + sparse_matmul(slots, w) - sparse_matmul(slots, w, pairwise_mul(x));
  using Function = TensorRef (*)(const Arg&);
  for (const Function f : std::vector<Function>{neg, abs, square, sigmoid, tanh, silu, gelu, relu, crelu, screlu,
                                                sqrrelu, stop_gradient}) {
    y = tanh(y + f(y) * 0.1);
  }
  y = y + through_every_layer(y, index);
  y = y + tanh(through_control(through_integers(through_functions_and_transforms(y), slots), frozen));
  y = y + check_finite(cast(cast(x, DType::kBf16), DType::kF32), "the rounded input");
  y = y + win_rate_loss(fake_quantize(x, 8, Rounding::kFloor) * 300, y * 100, 0.5, 0.25);
  const TensorRef counts = remainder(cumsum(cast(arange(graph, 4), DType::kI64), 0) + 9007199254740993, 5);
  y = y + fmod(x, 0.75) + broadcast_to(cast(counts, DType::kF32), {kBatch, 4}) / 8;
  const TensorRef shared = graph.constant(1.5);
  y = log(sqrt(exp(y) + shared)) / shared + fake_quantize(abs_pow(clamp(y, -kInf, 0.5), 2.6), 8) + minimum(y, kInf) +
      maximum(-0.0, y);
  y = concat({repeat(select(y, index, 4), 1, 2), softmax(take(y, slots, -kInf)), log_softmax(y, 0)}, -1);
  graph.add_output("y", y + sum(y, {1}, true) + mean(y, {0}) + max(y, {0, 1}));
  graph.name("halves", ensure_shape(x, {Dim(kBatch) / 2 * 2, 4}));
  graph.add_output("alias", graph.find("y"));
  graph.add_output("slope", gradient(y, shared));
  graph.set_loss(softmax_cross_entropy(y, index) + sum(abs_power_error(y, 1, 3) + cross_entropy(sigmoid(y), 0.5), {1}));
  return graph;
}

}  // namespace lazuli::testing
