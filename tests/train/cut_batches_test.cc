// Cutting a batch into parts changes neither a mean over labels nor the running statistics.
#include <cmath>

#include "lazuli/tests/train/small_problems.h"

namespace lazuli::testing {
namespace {

/// The logits are x + b, from b = 0.
Graph padded_classifier() {
  Graph graph;
  const TensorRef label = graph.input("label", {kBatch}, DType::kI32);
  const TensorRef logits = graph.input("x", {kBatch, 2}) + graph.parameter("b", {2});
  graph.name("accuracy", accuracy(logits, label));
  const TensorRef losses = graph.name("losses", softmax_cross_entropy(logits, label));
  graph.add_output("loss", mean_over_labels(losses, label));
  graph.set_loss(graph.find("loss"));
  return graph;
}

/// Each sample gives its classes 1/4 and 3/4. Halves and thirds of the batch have unequal numbers of labels.
Arrays padded_data() {
  const Array x = filled({6, 2}, 0);
  for (int64_t sample = 0; sample < 6; ++sample) x.set(2 * sample + 1, std::log(3));
  return {{"x", x}, {"label", ints({6}, {0, 1, -1, -1, -1, 1})}};
}

const double kPaddedLoss = (std::log(4) + 2 * std::log(4 / 3.0)) / 3;
/// The probabilities less the labels' frequencies.
const std::vector<double> kPaddedGradient = {1 / 4.0 - 1 / 3.0, 3 / 4.0 - 2 / 3.0};

TEST_CASE("a mean over labels leaves out the absent ones, even where they are NaN") {
  Graph graph;
  const TensorRef x = graph.parameter("x", floats({2, 2}, {1, kNan, 2, 9}));
  graph.add_output("mean", mean_over_labels(x, graph.input("label", {2, 2}, DType::kI32)));
  graph.set_loss(graph.find("mean"));
  for_each_setup([&](const Setup& setup) {
    const Arrays some = must(setup.evaluate(graph, {{"label", ints({2, 2}, {5, -1, 0, -1})}}));
    check_values(some.at("mean"), {1.5});
    check_values(some.at("x.grad"), {0.5, 0, 0.5, 0});
    const Arrays none = must(setup.evaluate(graph, {{"label", ints({2, 2}, {-1, -1, -1, -1})}}));
    check_values(none.at("mean"), {0});
    check_values(none.at("x.grad"), {0, 0, 0, 0});
  });
}

TEST_CASE("a step in parts weighs them by their labels") {
  for (const int64_t parts : {1, 2, 3}) {
    Trainer trainer = must(Trainer::create(padded_classifier(), on_any().device, Sgd{.rate = 1}, {.parts = parts}));
    must(trainer.bind(padded_data()));
    must(trainer.step());
    CHECK(trainer.loss() == doctest::Approx(kPaddedLoss));
    check_values(must(trainer.parameters().get("b")), {-kPaddedGradient[0], -kPaddedGradient[1]});

    must(trainer.bind("label", ints({6}, {-1, -1, -1, -1, -1, -1})));
    must(trainer.step());
    CHECK(trainer.loss() == 0);
  }
}

TEST_CASE("so do an evaluator, and validation with its metrics") {
  const Graph graph = padded_classifier();
  const Parameters parameters = must(Parameters::create(graph, on_cpu().device));
  for (const int64_t batch : {6, 4, 2}) {
    Evaluator evaluator = must(Evaluator::create(graph, parameters, {.gradients = true}));
    const Arrays results = must(evaluator.run(padded_data(), batch));
    CHECK(results.size() == 2);
    check_values(results.at("loss"), {kPaddedLoss});
    check_values(results.at("b.grad"), kPaddedGradient);

    Progress last;
    Trainer trainer = must(Trainer::create(graph, parameters, Sgd{.rate = 0}));
    must(fit(trainer, padded_data(),
             {.batch = batch,
              .validation = padded_data(),
              .metrics = {"accuracy", "losses", "loss"},
              .on_step = [&](const Progress& progress) { return last = progress, absl::OkStatus(); }}));
    CHECK(last.validation_loss.value_or(0) == doctest::Approx(kPaddedLoss));
    CHECK(last.metrics.at("accuracy") == doctest::Approx(2 / 3.0));
    CHECK(last.metrics.at("losses") == doctest::Approx(kPaddedLoss));
    CHECK(last.metrics.at("loss") == doctest::Approx(kPaddedLoss));
  }
}

TEST_CASE("validation weighs by labels also if the loss has a further term, and keeps its metrics apart") {
  Graph graph = padded_classifier();
  graph.set_loss(2 * graph.find("loss") + 1);
  Trainer trainer = must(Trainer::create(graph, on_cpu().device, Sgd{.rate = 0}));
  Progress last;
  must(fit(
      trainer, padded_data(),
      {.batch = 2, .validation = padded_data(), .metrics = {"accuracy", "b"}, .on_step = [&](const Progress& progress) {
         return last = progress, absl::OkStatus();
       }}));
  CHECK(last.validation_loss.value_or(0) == doctest::Approx(2 * kPaddedLoss + 1));
  CHECK(last.metrics.at("accuracy") == doctest::Approx(2 / 3.0));
  CHECK(last.metrics.at("b") == 0);
}

Graph normalized_images() {
  Graph graph;
  graph.set_loss(square(batch_norm("norm", graph.input("x", {kBatch, 1, 2}), {.momentum = 0.5})));
  return graph;
}

TEST_CASE("running statistics move by those of the whole batch, whatever its parts") {
  // The values are an offset plus 0 to 9, so their unbiased variance is 55 / 6. Sums of squares would lose it.
  constexpr float kOffset = 30'000;
  const Array x = filled({5, 1, 2}, 0);
  for (int64_t i = 0; i < 10; ++i) x.set(i, kOffset + static_cast<double>(i));
  for (const int64_t parts : {1, 2, 3}) {
    Trainer trainer = must(Trainer::create(normalized_images(), on_any().device, Sgd(), {.parts = parts}));
    CHECK(trainer.normalizes_by_parts() == (parts > 1));
    must(trainer.bind("x", x));
    for (const double moved : {0.5, 0.75}) {
      must(trainer.step());
      check_values(must(trainer.parameters().get("norm.running_mean")), {moved * (kOffset + 4.5)});
      check_values(must(trainer.parameters().get("norm.running_var")), {1 - moved + moved * 55 / 6}, 1e-3);
    }
  }
}

TEST_CASE("an evaluator does not cut a batch that is normalised by its own statistics") {
  const Graph graph = normalized_images();
  Evaluator evaluator =
      must(Evaluator::create(graph, must(Parameters::create(graph, on_cpu().device)), {.gradients = true}));
  const Arrays data = {{"x", random_floats({4, 1, 2}, 1)}};
  check_error(evaluator.run(data, 2), {"cannot be cut", "batch_norm"});
  must(evaluator.run(data, 4));
}

}  // namespace
}  // namespace lazuli::testing
