#include "lazuli/tests/support/testing.h"

namespace lazuli::testing {
namespace {

/// Trains for a step on the logits that `network` makes of x [batch, 4] and of the labels.
absl::Status fit_logits(const std::function<TensorRef(Graph&, const TensorRef& x, const TensorRef& label)>& network,
                        const TrainerOptions& options = {}) {
  Graph graph;
  const TensorRef label = graph.input("label", {kBatch}, DType::kI32);
  graph.set_loss(softmax_cross_entropy(network(graph, graph.input("x", {kBatch, 4}), label), label));
  Trainer trainer = must(Trainer::create(graph, on_cpu().device, AdamW(), options));
  return fit(trainer, classifier_data(8));
}

TensorRef zero_layer(const std::string& name, const TensorRef& x, int64_t outputs) {
  Graph graph = x.graph();
  return matmul(x, graph.parameter(name, {x.shape()[1], outputs})) + graph.parameter(name + ".bias", {outputs});
}

TEST_CASE("layers of zeros that follow each other are refused, since they stay alike") {
  const std::vector<std::string> message = {"cannot learn", "\"first\"", "\"second\"", "init"};
  check_error(fit_logits([](Graph&, const auto& x, const auto&) {
                return zero_layer("second", relu(zero_layer("first", x, 8)), 3);
              }),
              message);
  check_error(fit_logits([](Graph&, const auto& x, const auto&) {
                return zero_layer("second", sigmoid(zero_layer("first", relu(affine("random", x, 8)), 8)), 3);
              }),
              message);
  check_error(fit_logits([](Graph& graph, const auto&, const auto& label) {
                const TensorRef table = graph.parameter("first", {3, 8}) + graph.parameter("factoriser", {8});
                const TensorRef hidden = screlu(sparse_matmul(reshape(label, {kBatch, 1}), table));
                const TensorRef weights = fake_quantize(graph.parameter("second", {8, 9}), 64);
                return select(matmul(hidden, weights), label, 3);
              }),
              message);
  check_error(fit_logits([](Graph& graph, const auto&, const auto& label) {
                const TensorRef first = embedding(label, graph.parameter("first", {3, 3}));
                return first * embedding(label, graph.parameter("second", {3, 3}));
              }),
              message);
}

TEST_CASE("zeros that reach the loss only through a rectifier are refused") {
  check_error(fit_logits([](Graph&, const auto& x, const auto&) {
                return affine("random", relu(zero_layer("first", x, 8)), 3);
              }),
              {"cannot learn", "\"first\"", "rectifier"});
  check_error(fit_logits([](Graph& graph, const auto& x, const auto&) {
                return affine("random",
                              screlu(layer_norm(x, graph.parameter("scale", {4}), graph.parameter("bias", {4}))), 3);
              }),
              {"cannot learn", "\"scale\""});
}

TEST_CASE("zeros that can learn are trained") {
  must(fit_logits(
      [](Graph&, const auto& x, const auto&) { return affine("random", tanh(zero_layer("first", x, 8)), 3); }));
  must(fit_logits([](Graph&, const auto& x, const auto&) {
    const TensorRef hidden = zero_layer("first", x, 8);
    return affine("random", hidden + relu(hidden), 3);
  }));
  must(fit_logits([](Graph&, const auto& x, const auto&) { return zero_layer("linear", x, 3); }));
  must(fit_logits(
      [](Graph&, const auto& x, const auto&) { return zero_layer("head", relu(affine("random", x, 8)), 3); }));
  must(fit_logits(
      [](Graph&, const auto& x, const auto&) { return zero_layer("head", x + zero_layer("branch", x, 4), 3); }));
  must(fit_logits([](Graph&, const auto& x, const auto&) {
    return zero_layer("value", x, 3) * sigmoid(zero_layer("gate", x, 3));
  }));
}

TEST_CASE("a loss that depends on no trained parameter is refused, unless settings have frozen them") {
  const auto unconnected = [](Graph& graph, const auto& x, const auto&) {
    graph.parameter("unused", {4, 3}, Init::normal(1));
    return slice(x, 1, 0, 3);
  };
  check_error(fit_logits(unconnected), {"cannot learn", "no parameter"});
  must(fit_logits([](Graph&, const auto& x, const auto&) { return affine("layer", x, 3); },
                  {.settings = {{.pattern = "*", .frozen = true}}}));
}

}  // namespace
}  // namespace lazuli::testing
