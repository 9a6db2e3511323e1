#include "lazuli/tests/support/testing.h"

namespace lazuli::testing {
namespace {

/// (x * w - 1)², with a parameter that the loss does not use and one that is frozen.
Graph squares() {
  Graph graph;
  const TensorRef w = graph.parameter("w", floats({3}, {1, -2, 0.5}));
  graph.parameter("unused", {1}, Init::constant(1));
  const TensorRef target = graph.parameter("target", {}, Init::constant(1));
  graph.freeze(target);
  graph.set_loss(square(graph.name("product", graph.input("x", {kBatch, 3}) * w) - target));
  return graph;
}

Array two_samples() { return floats({2, 3}, {1, 2, 3, -1, 0, 2}); }

void check_ten_steps(const Optimizer& optimizer, const std::vector<double>& w, double unused, double loss) {
  for_each_setup([&](const Setup& setup) {
    Trainer trainer = must(Trainer::create(squares(), setup.device, optimizer, {.optimize = setup.optimize}));
    must(trainer.bind("x", two_samples()));
    for (int step = 0; step < 10; ++step) must(trainer.step());
    check_values(must(trainer.parameters().get("w")), w, 1e-5);
    check_values(must(trainer.parameters().get("unused")), {unused}, 1e-5);
    check_values(must(trainer.parameters().get("target")), {1}, 0);
    CHECK(trainer.loss() == doctest::Approx(loss).epsilon(1e-5));
    CHECK(trainer.steps() == 10);
  });
}

TEST_CASE("the optimisers match PyTorch's in float64") {
  check_ten_steps(AdamW{.rate = 0.1, .beta1 = 0.8, .beta2 = 0.99, .epsilon = 1e-3, .weight_decay = 0.1},
                  {0.0759045, -0.890676, 0.3804031}, 0.9043821, 6.0020721);
  check_ten_steps(Sgd{.rate = 0.05, .momentum = 0.9, .weight_decay = 0.1}, {-0.5823567, 0.383109, 0.3160776}, 0.8019718,
                  2.6109241);
  check_ten_steps(Sgd{.rate = 0.05, .momentum = 0}, {0.3486784, 0.2315645, 0.3846186}, 1, 1.9137362);
}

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

TEST_CASE("bad settings are refused by name") {
  const Device device = on_any().device;
  check_error(Trainer::create(squares(), device, AdamW{.rate = -1}), {"adamw", "the rate", "-1"});
  check_error(Trainer::create(squares(), device, AdamW{.beta2 = 1}), {"beta2"});
  check_error(Trainer::create(squares(), device, AdamW{.epsilon = kNan}), {"epsilon"});
  check_error(Trainer::create(squares(), device, Sgd{.momentum = 1.5}), {"sgd", "momentum", "1.5"});
  check_error(Trainer::create(Graph(), device, Sgd()), {"no loss"});
  Trainer trainer = must(Trainer::create(squares(), device, Sgd{.rate = 0.25}));
  check_error(trainer.set_rate(1e60), {"the rate", "finite"});
  CHECK(trainer.rate() == 0.25);
  check_error(trainer.step(), {"\"x\""});
}

}  // namespace
}  // namespace lazuli::testing
