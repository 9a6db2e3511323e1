#include "lazuli/tests/train/small_problems.h"

namespace lazuli::testing {
namespace {

TEST_CASE("a step's outputs come from the parameters before its update") {
  Trainer trainer = must(Trainer::create(squares(), on_any().device, Sgd(), {.outputs = {"product"}}));
  must(trainer.bind("x", two_samples()));
  must(trainer.step());
  check_values(must(trainer.read("product")), {1, -4, 1.5, -1, 0, 1});
  CHECK(trainer.loss() == doctest::Approx((0 + 25 + 0.25 + 4 + 1 + 0) / 2));
}

TEST_CASE("a step whose objective is not finite changes nothing, and the trainer goes on") {
  for_each_setup([](const Setup& setup) {
    Trainer trainer = must(Trainer::create(squares(), setup.device, AdamW(), {.optimize = setup.optimize}));
    must(trainer.bind("x", two_samples()));
    must(trainer.step());
    const Arrays weights = must(trainer.parameters().get_all());
    const Arrays moments = must(trainer.program().state().get_all());
    for (const float bad : {kNan, kInf}) {
      must(trainer.bind("x", floats({1, 3}, {1, bad, 1})));
      check_error(trainer.step(), {"step 2", "objective", "not finite"});
    }
    CHECK(same_bits(must(trainer.parameters().get_all()), weights));
    CHECK(same_bits(must(trainer.program().state().get_all()), moments));
    must(trainer.bind("x", two_samples()));
    must(trainer.step());
    CHECK(trainer.steps() == 2);
  });
}

TEST_CASE("a batch in parts makes the same step, dropout included") {
  Graph graph;
  const TensorRef hidden = dropout(relu(affine("hidden", graph.input("x", {kBatch, 4}), 8)), 0.3);
  graph.set_loss(softmax_cross_entropy(affine("out", hidden, 3), graph.input("label", {kBatch}, DType::kI32)));
  for_each_setup([&](const Setup& setup) {
    Trainer whole = must(Trainer::create(graph, setup.device, Sgd{.rate = 0.5}, {.optimize = setup.optimize}));
    Trainer cut =
        must(Trainer::create(graph, setup.device, Sgd{.rate = 0.5}, {.optimize = setup.optimize, .parts = 4}));
    for (const int64_t samples : {23, 3, 1, 0, 8}) {
      const Arrays data = classifier_data(samples);
      for (Trainer* trainer : {&whole, &cut}) {
        must(trainer->bind(data));
        must(trainer->bind("x", must(Buffer::from(setup.device, {kBatch, 4}, data.at("x")))));
        must(trainer->step());
      }
      CHECK(cut.loss() == doctest::Approx(whole.loss()).epsilon(1e-5));
    }
    check_arrays(must(cut.parameters().get_all()), must(whole.parameters().get_all()), 1e-5);
  });
}

TEST_CASE("a part that fails leaves no trace, and names its row in the batch") {
  Graph graph;
  const TensorRef logits = batch_norm("norm", affine("out", graph.input("x", {kBatch, 4}), 3));
  graph.set_loss(softmax_cross_entropy(logits, graph.input("label", {kBatch}, DType::kI32)));
  Trainer failing = must(Trainer::create(graph, on_cpu().device, AdamW(), {.parts = 3}));
  Trainer clean = must(Trainer::create(graph, on_cpu().device, AdamW(), {.parts = 3}));
  for (const int row : {5, 11}) {
    const Arrays bad = classifier_data(12);
    bad.at("label").set(row, 3);
    must(failing.bind(bad));
    check_error(failing.step(), {absl::StrFormat("row %d:", row)});
  }
  for (Trainer* trainer : {&failing, &clean}) {
    must(trainer->bind(classifier_data(12)));
    must(trainer->step());
  }
  CHECK(same_bits(must(failing.parameters().get_all()), must(clean.parameters().get_all())));
}

TEST_CASE("a loss that mixes samples cannot be cut into parts") {
  Graph graph;
  graph.set_loss(square(graph.name("average", mean(graph.input("x", {kBatch}) * graph.parameter("w", {}), {0}))));
  check_error(Trainer::create(graph, on_cpu().device, Sgd(), {.parts = 2}), {"\"average\"", "mixes samples"});
  check_error(Trainer::create(squares(), on_cpu().device, Sgd(), {.outputs = {"product"}, .parts = 2}), {"no outputs"});
}

TEST_CASE("a trainer needs a loss, a finite rate and its inputs") {
  const Device device = on_any().device;
  check_error(Trainer::create(Graph(), device, Sgd()), {"no loss"});
  Trainer trainer = must(Trainer::create(squares(), device, Sgd{.rate = 0.25}));
  check_error(trainer.set_rate(1e60), {"the rate", "finite"});
  CHECK(trainer.rate() == 0.25);
  check_error(trainer.step(), {"\"x\""});
}

}  // namespace
}  // namespace lazuli::testing
