// Where training and inference differ: batch normalisation and dropout.
#include <algorithm>
#include <cmath>

#include "lazuli/tests/support/testing.h"

namespace lazuli::testing {
namespace {

Array run_for(Program& program, const Arrays& data, const char* output = "y") {
  must(program.bind(data));
  must(program.run());
  return must(program.read(output));
}

Graph one_batch_norm() {
  Graph graph;
  graph.add_output("y", batch_norm("norm", graph.input("x", {kBatch, 1}), {.momentum = 0.5, .epsilon = 0}));
  graph.set_loss(graph.find("y"));
  return graph;
}

TEST_CASE("a trainer moves the running statistics, and inference follows them") {
  const Graph graph = one_batch_norm();
  const Arrays data = {{"x", floats({2, 1}, {2, 6})}};
  Trainer trainer = must(Trainer::create(graph, on_any().device, Sgd{.rate = 0}, {.outputs = {"y"}}));
  Program inference = must(Program::compile(graph, trainer.parameters()));
  check_values(run_for(inference, data), {2, 6});
  must(trainer.bind(data));
  must(trainer.step());
  check_values(must(trainer.read("y")), {-1, 1});
  // Halfway from 0 to the mean of 4, and from 1 to the unbiased variance of 8.
  check_values(run_for(inference, data), {0, 4 / std::sqrt(4.5)});

  must(trainer.bind("x", floats({2, 1}, {kNan, 0})));
  check_error(trainer.step(), {"not finite"});
  must(trainer.bind("x", floats({1, 1}, {5})));
  check_error(trainer.step(), {"batch_norm \"y\"", "at least 2 values", "[1, 1] has 1"});
  check_error(fit(trainer, {{"x", filled({5, 1}, 9)}}, {.batch = 2}),
              {"5 samples in batches of 2", "at least 2 values"});
  check_values(must(trainer.parameters().get("norm.running_mean")), {2});
}

TEST_CASE("gradients go by the batch's statistics, and change none") {
  const Graph graph = one_batch_norm();
  const Parameters parameters = must(Parameters::create(graph, on_cpu().device));
  Evaluator evaluator = must(Evaluator::create(graph, parameters, {.gradients = true}));
  check_values(must(evaluator.run({{"x", floats({4, 1}, {2, 6, 6, 2})}})).at("y"), {-1, 1, 1, -1});
  check_values(must(parameters.get("norm.running_mean")), {0});
}

TEST_CASE("statistics that two nodes share move twice") {
  Graph graph;
  const TensorRef x = graph.input("x", {kBatch, 1});
  const TensorRef first = batch_norm("norm", x, {.momentum = 0.5});
  const std::vector<TensorRef> p = graph.parameters();
  graph.set_loss(first + batch_norm(x * 10, p[0], p[1], p[2], p[3], {.momentum = 0.5}));
  Trainer trainer = must(Trainer::create(graph, on_cpu().device, Sgd()));
  must(trainer.bind("x", floats({2, 1}, {2, 6})));
  must(trainer.step());
  check_values(must(trainer.parameters().get("norm.running_mean")), {21});
}

TEST_CASE("inference derives the factors of batch normalisation once, and again when the parameters change") {
  using Layer = std::function<TensorRef(const TensorRef&)>;
  const std::vector<Layer> layers = {[](const auto& x) { return conv2d("layer", x, 6, 1); },
                                     [](const auto& x) { return conv_transpose2d("layer", x, 6, 1, {.groups = 2}); },
                                     [](const auto& x) { return affine("layer", reshape(x, {kBatch, 36}), 6); },
                                     [](const auto& x) {
                                       const Affine layer(x.graph(), "layer", 36, 6);
                                       return layer.bias() + matmul(reshape(x, {kBatch, 36}), layer.weight());
                                     }};
  for (const Layer& before : layers) {
    Graph graph;
    graph.add_output("y", relu(batch_norm("norm", before(graph.input("x", {kBatch, 4, 3, 3})))));
    const Parameters parameters = must(Parameters::create(graph, on_cpu().device));
    Program optimized = must(Program::compile(graph, parameters));
    Program plain = must(Program::compile(graph, parameters, {.optimize = false}));
    const std::string operations = optimized.list_operations();
    CHECK(count_of("sqrt", operations) == 1);
    CHECK(count_of("sqrt", operations.substr(position_of("in each run", operations))) == 0);

    const Arrays data = {{"x", random_floats({2, 4, 3, 3}, 1)}};
    uint64_t seed = 0;
    REQUIRE(graph.parameters().size() == 6);
    for (const TensorRef& parameter : graph.parameters()) {
      must(parameters.set_all({{parameter.name(), random_floats(parameter.shape(), ++seed, 0.5, 1)}}));
      check_values(run_for(optimized, data), values_of(run_for(plain, data)), 1e-5);
    }
  }
}

Graph two_dropouts(int64_t width) {
  Graph graph;
  const TensorRef x = graph.input("x", {kBatch, width}) * graph.parameter("w", {width}, Init::constant(1));
  graph.add_output("y", dropout(x, 0.25));
  graph.add_output("other", dropout(x, 0.25));
  graph.set_loss(graph.find("y"));
  return graph;
}

/// The share of elements where both are 0.
double both_dropped(std::span<const float> a, std::span<const float> b) {
  double count = 0;
  for (size_t i = 0; i < std::min(a.size(), b.size()); ++i) count += a[i] == 0 && b[i] == 0 ? 1 : 0;
  return count / static_cast<double>(std::min(a.size(), b.size()));
}

TEST_CASE("dropout drops its share, independently by element, sample, node, step and seed") {
  const Arrays data = {{"x", filled({500, 400}, 3)}};
  Program program = must(Program::compile(two_dropouts(400), on_cpu().device, {.training = true}));
  const auto with_key = [&](const RandomKey& key, const char* output = "y") {
    program.set_random_key(key);
    return run_for(program, data, output);
  };
  const Array first = with_key({});
  const std::span<const float> y = first.values();
  CHECK(std::ranges::all_of(y, [](float value) { return value == 0 || value == doctest::Approx(4); }));
  // Five deviations are 0.005 and 0.003.
  CHECK(std::abs(both_dropped(y, y) - 0.25) < 0.005);
  for (const Array& other : {with_key({}, "other"), with_key({.step = 1}), with_key({.seed = 1})}) {
    CHECK(std::abs(both_dropped(y, other.values()) - 0.0625) < 0.003);
  }
  for (const size_t shift : {1, 2, 16, 400, 401, 800})
    CHECK(std::abs(both_dropped(y, y.subspan(shift)) - 0.0625) < 0.003);

  Program inference = on_cpu().compile(two_dropouts(400));
  CHECK(same_bits({{"x", run_for(inference, data)}}, data));
}

TEST_CASE("dropout is the same on every device, in parts, in the gradient, and in any layout") {
  const Graph graph = two_dropouts(6);
  const Arrays data = {{"x", filled({7, 6}, 3)}};
  const Arrays whole = must(on_reference().evaluate(graph, data));
  std::vector<double> column_means(6);
  for (int i = 0; i < 7 * 6; ++i) column_means[i % 6] += whole.at("y").at(i) / 7;
  for_each_setup([&](const Setup& setup) {
    const Parameters parameters = must(Parameters::create(graph, setup.device));
    const Arrays parts =
        must(must(Evaluator::create(graph, parameters, {.gradients = true, .optimize = setup.optimize})).run(data, 3));
    check_values(parts.at("y"), values_of(whole.at("y")));
    check_values(parts.at("w.grad"), column_means);
  });

  Graph turned;
  turned.add_output("y", dropout(avg_pool2d(reshape(turned.input("x", {kBatch, 6}), {kBatch, 2, 1, 3}), 1), 0.25));
  Program program = must(Program::compile(turned, on_cpu().device, {.training = true}));
  check_values(run_for(program, data), values_of(whole.at("y")));
}

TEST_CASE("a checkpoint holds the running statistics and the random state") {
  Graph graph;
  graph.set_loss(square(affine("out", dropout(batch_norm("norm", graph.input("x", {kBatch, 4}))), 1) - 1));
  const Arrays data = {{"x", random_floats({16, 4}, 1)}};
  const auto train = [&](uint64_t seed, const FitOptions& options) {
    Trainer trainer = must(Trainer::create(graph, on_cpu().device, AdamW(), {.seed = seed}));
    must(fit(trainer, data, options));
    return must(trainer.parameters().get_all());
  };
  const Folder folder;
  const Arrays unbroken = train(7, {.batch = 8, .steps = 6});
  train(7, {.batch = 8, .steps = 3, .checkpoint = folder / "c.safetensors"});
  CHECK(
      same_bits(train(8, {.batch = 8, .steps = 6, .checkpoint = folder / "c.safetensors", .resume = true}), unbroken));
  CHECK_FALSE(same_bits(train(8, {.batch = 8, .steps = 6}), unbroken));
}

TEST_CASE("validation is in inference mode, and reports metrics") {
  Graph graph;
  const TensorRef logits = dropout(graph.input("x", {kBatch, 2}) + graph.parameter("b", {2}), 1);
  const TensorRef label = graph.input("label", {kBatch}, DType::kI32);
  const TensorRef hits = graph.name("accuracy", accuracy(logits, label));
  graph.name("hits", sum(hits, {0}));
  graph.name("share", mean(hits, {0}));
  graph.set_loss(nll_loss(logits, label));
  const Arrays data = {{"x", floats({3, 2}, {1, 2, 4, 3, 5, 6})}, {"label", ints({3}, {1, 1, 1})}};
  Trainer trainer = must(Trainer::create(graph, on_cpu().device, Sgd()));
  Progress last;
  const auto keep = [&](const Progress& progress) {
    last = progress;
    return absl::OkStatus();
  };
  must(fit(trainer, data, {.batch = 2, .validation = data, .metrics = {"accuracy"}, .on_step = keep}));
  CHECK(last.loss == 0);
  CHECK(last.validation_loss.value_or(0) == doctest::Approx(-11 / 3.0));
  CHECK(last.metrics.at("accuracy") == doctest::Approx(2 / 3.0));
  check_error(fit(trainer, data, {.validation = data, .metrics = {"precision"}}), {"no tensor \"precision\""});
  check_error(fit(trainer, data, {.batch = 2, .validation = data, .metrics = {"hits"}}),
              {"\"hits\" (sum) mixes samples"});
  must(fit(trainer, data, {.batch = 2, .epochs = 2, .validation = data, .metrics = {"share"}, .on_step = keep}));
  CHECK(last.metrics.at("share") == doctest::Approx(2 / 3.0));
  check_error(fit(trainer, data, {.metrics = {"accuracy"}}), {"need validation data"});
}

}  // namespace
}  // namespace lazuli::testing
