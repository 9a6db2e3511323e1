#include <cmath>

#include "lazuli/device/runtime/backend.h"
#include "lazuli/tests/support/testing.h"

namespace lazuli::testing {
namespace {

TEST_CASE("numbers beside f64 keep all their digits, and a device without doubles refuses by name") {
  Graph graph;
  const TensorRef x = graph.input("x", {kBatch, 2}, DType::kF64);
  const TensorRef w = graph.parameter("w", {2, 1}, Init::constant(0.1), DType::kF64);
  graph.add_output("y", matmul(where(x > 1, x, 1e-200) * 0.1, w));
  graph.add_output("narrow", cast(x, DType::kF32));
  graph.set_loss(graph.find("y"));
  const Arrays data = {{"x", must(Array::from<double>({1, 2}, {1 + 1e-12, 0}))}};
  for_each_setup([&](const Setup& setup) {
    const absl::StatusOr<Arrays> results = setup.evaluate(graph, data);
    if (!setup.device.backend()->info().limits.has(DType::kF64)) {
      return check_error(results, {"needs the type f64, which " + setup.device.name() + " lacks"});
    }
    check_values(must(results).at("y"), {(1 + 1e-12) * 0.1 * 0.1}, 1e-17);
    CHECK(results->at("w.grad").at(1) == 1e-200 * 0.1);
    CHECK(results->at("narrow").values<float>()[0] == 1);
  });
}

TEST_CASE("float types do not mix without a cast") {
  using Mixing = std::function<TensorRef(const TensorRef&, const TensorRef&)>;
  const std::vector<Mixing> mixings = {
      add,
      matmul,
      softmax_cross_entropy,
      less,
      [](const auto& a, const auto& b) { return where(a, a, b); },
      [](const auto& a, const auto& b) { return attention(a, a, b); },
      [](const auto& a, const auto& b) { return conv1d(reshape(a, {1, 2, 2}), reshape(b, {1, 2, 2})); }};
  for (const Mixing& mixing : mixings) {
    Graph graph;
    CHECK_FALSE(mixing(graph.input("a", {2, 2}), graph.input("b", {2, 2}, DType::kF64)).valid());
    check_error(graph.status(), {"cannot mix", "f32[", "f64[", "cast"});
  }
}

TEST_CASE("parameters of both types train together, and f64 survives a checkpoint") {
  Graph graph;
  const TensorRef wide = graph.parameter("wide", {}, Init::constant(1 + 1e-12), DType::kF64);
  graph.set_loss(wide * 0.1 + cast(graph.parameter("narrow", {}, Init::constant(1)), DType::kF64));
  const AdamW adam = {.rate = 0.1, .epsilon = 0, .weight_decay = 0};
  Trainer first = must(Trainer::create(graph, on_cpu().device, adam));
  must(first.step());
  CHECK(first.loss() == (1 + 1e-12) * 0.1 + 1);
  const Folder folder;
  must(first.save(folder / "checkpoint.safetensors"));

  Trainer second = must(Trainer::create(must(load_graph(folder / "checkpoint.safetensors")), on_cpu().device, adam));
  must(second.restore(folder / "checkpoint.safetensors"));
  must(second.step());
  check_values(must(second.parameters().get("wide")), {0.8 + 1e-12}, 1e-15);
  check_values(must(second.parameters().get("narrow")), {0.8});
  CHECK(must(load_arrays(folder / "checkpoint.safetensors")).at("wide").dtype() == DType::kF64);
}

TEST_CASE("threads share sums over the batch in f64") {
  Graph graph;
  const TensorRef x = graph.input("x", {kBatch, 3}, DType::kF64);
  const TensorRef y =
      affine("layer", x, 9) + embedding("table", graph.input("index", {kBatch}, DType::kI32), 5, 9, DType::kF64);
  graph.add_output("largest", max(y, {0}));
  graph.set_loss(log_softmax(y));
  const Arrays data = {{"x", converted(random_floats({9001, 3}, 1), DType::kF64)},
                       {"index", random_indices({9001}, 2, 5)}};
  check_arrays(must(on_cpu().evaluate(graph, data)), must(on_reference().evaluate(graph, data)), 1e-12);
}

}  // namespace
}  // namespace lazuli::testing
