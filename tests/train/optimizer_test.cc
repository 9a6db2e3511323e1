// The expected values are PyTorch's in float64. Ranger's lookahead and bullet's rule were written out in it.
#include "lazuli/tests/train/small_problems.h"

namespace lazuli::testing {
namespace {

void check_twenty_steps(const Optimizer& optimizer, const std::vector<double>& w, double unused, double loss,
                        const TrainerOptions& usual = {}) {
  INFO(optimizer.name);
  for_each_setup([&](const Setup& setup) {
    TrainerOptions options = usual;
    options.optimize = setup.optimize;
    Trainer trainer = must(Trainer::create(squares(), setup.device, optimizer, options));
    must(trainer.bind("x", two_samples()));
    for (int step = 0; step < 20; ++step) must(trainer.step());
    check_values(must(trainer.parameters().get("w")), w, 1e-5);
    check_values(must(trainer.parameters().get("unused")), {unused}, 1e-5);
    check_values(must(trainer.parameters().get("target")), {1}, 0);
    CHECK(trainer.loss() == doctest::Approx(loss).epsilon(1e-5));
    CHECK(trainer.steps() == 20);
  });
}

Optimizer with_rule(const std::function<absl::StatusOr<TensorRef>(Update&)>& rule) {
  return {.name = "own", .rate = 0.01, .rule = rule};
}

TEST_CASE("the optimisers match PyTorch's") {
  check_twenty_steps(AdamW{.rate = 0.1, .beta1 = 0.8, .beta2 = 0.99, .epsilon = 1e-3, .weight_decay = 0.1},
                     {-0.0948362, -0.0919049, 0.3734428}, 0.8179069, 2.4065932);
  check_twenty_steps(Adam{.rate = 0.1, .weight_decay = 0.1}, {-0.2711541, -0.1574479, 0.4057794}, -0.2711541,
                     2.6907567);
  check_twenty_steps(RAdam{.rate = 0.1, .weight_decay = 0.1}, {0.1182992, 1.1239522, 0.3877692}, 0.8624765, 2.3449563);
  check_twenty_steps(Sgd{.rate = 0.05, .weight_decay = 0.1}, {0.3304815, 1.3616430, 0.3901338}, 0.4827123, 3.0201304);
  check_twenty_steps(Sgd{.rate = 0.05, .momentum = 0}, {0.1215767, 0.4711770, 0.3846154}, 1, 1.5593057);
  check_twenty_steps(Ranger{.rate = 0.1, .weight_decay = 0.1}, {0.4894266, -0.3221438, 0.3920563}, 0.8965598,
                     3.1769544);
  Optimizer clamping_all = BulletAdamW();
  clamping_all.default_clamp.reset();
  check_twenty_steps(clamping_all, {0.8809811, -1.8634030, 0.3944361}, 0.9998, 13.5567306);
}

TEST_CASE("sparse Adam matches PyTorch's SparseAdam on a table, and its Adam on the rest") {
  Graph graph;
  const TensorRef table = graph.parameter("table", floats({5, 2}, {1, -2, 0.5, 3, -1, 0.25, 2, 2, 4, -1}));
  const TensorRef sums = sparse_matmul(graph.input("indices", {kBatch, 2}, DType::kI32), table);
  graph.set_loss(square(sums * graph.parameter("scale", floats({2}, {1, -0.5}))));
  const std::array batches = {ints({2, 2}, {0, 1, 1, 1}), ints({2, 2}, {2, 2, 0, -1}), ints({2, 2}, {-1, 3, 3, -1})};

  for_each_setup([&](const Setup& setup) {
    for (const int64_t parts : {1, 2}) {
      Trainer trainer = must(Trainer::create(graph, setup.device, SparseAdam{.rate = 0.1, .epsilon = 0.01},
                                             {.optimize = setup.optimize, .parts = parts}));
      for (int step = 0; step < 6; ++step) {
        must(trainer.bind("indices", batches[step % 3]));
        must(trainer.step());
      }
      check_values(must(trainer.parameters().get("table")),
                   {0.7045945, -2.0237080, 0.3433678, 2.8491312, -0.8709626, 0.2049974, 1.8861267, 1.9323259, 4, -1},
                   1e-5);
      check_values(must(trainer.parameters().get("scale")), {0.4340441, -0.0658742}, 1e-5);
    }
  });
}

TEST_CASE("a table that the loss also reads whole gets plain Adam from sparse Adam") {
  Graph graph;
  const TensorRef table = graph.parameter("table", floats({2, 1}, {1, 1}));
  graph.set_loss(embedding(graph.input("index", {kBatch}, DType::kI32), table) + sum(table, {0}));
  Trainer trainer = must(Trainer::create(graph, on_any().device, SparseAdam{.rate = 0.25}));
  const Array index = ints({1}, {0});
  must(trainer.bind("index", index));
  must(trainer.step());
  check_values(must(trainer.parameters().get("table")), {0.75, 0.75}, 1e-5);
}

TEST_CASE("a parameter that gives indices is no table for sparse Adam") {
  Graph graph;
  const TensorRef choice = graph.parameter("choice", floats({1, 2}, {2, 2}));
  const TensorRef rows = embedding(cast(choice, DType::kI32), graph.parameter("table", floats({3, 1}, {1, 1, 1})));
  graph.set_loss(sum(rows, {0, 1, 2}));
  Trainer trainer = must(Trainer::create(graph, on_any().device, SparseAdam{.rate = 0.25}));
  must(trainer.step());
  check_values(must(trainer.parameters().get("choice")), {2, 2});
  check_values(must(trainer.parameters().get("table")), {1, 1, 0.75}, 1e-5);
}

TEST_CASE("a rule of the user's own is RMSprop") {
  const auto rule = [](Update& update) {
    const TensorRef power = update.keep("power", 0.99 * update.state("power") + 0.01 * square(update.gradient()));
    return update.weight() - update.rate() * update.gradient() / (sqrt(power) + 1e-8);
  };
  check_twenty_steps(with_rule(rule), {0.3666081, -1.2764190, 0.3846154}, 1, 8.1409497);
}

TEST_CASE("clipping goes by the norm of the whole batch's gradients") {
  for (const int64_t parts : {1, 2}) {
    check_twenty_steps(Sgd{.rate = 0.05, .momentum = 0}, {0.2435047, 0.3698638, 0.3846157}, 1, 1.6645879,
                       {.clip_norm = 3, .parts = parts});
  }
}

TEST_CASE("settings hold for the parameters that they match, and later ones win") {
  check_twenty_steps(
      AdamW{.rate = 0.1, .weight_decay = 0.5}, {0.1112262, -1.0301694, 0.3702852}, 0.8179069, 6.5260977,
      {.settings = {{.pattern = "*", .weight_decay = 0.1}, {.pattern = "w", .rate_factor = 0.5, .weight_decay = 0}}});

  const TrainerOptions options = {
      .settings = {{.pattern = "*", .frozen = true}, {.pattern = "w", .clamp = 0.75, .frozen = false}}};
  Trainer trainer = must(Trainer::create(squares(), on_any().device, BulletAdamW{.rate = 0, .clamp = 0.1}, options));
  must(trainer.bind("x", two_samples()));
  must(trainer.step());
  check_values(must(trainer.parameters().get("w")), {0.75, -0.75, 0.5}, 0);
  check_values(must(trainer.parameters().get("unused")), {1}, 0);
  CHECK(must(trainer.program().state().get_all()).size() == 2);
}

TEST_CASE("a gradient that is not finite fails a clipped step, which changes nothing") {
  Graph graph;
  graph.set_loss(sqrt(graph.parameter("w", {})));
  Trainer trainer = must(Trainer::create(graph, on_any().device, Sgd(), {.clip_norm = 1}));
  check_error(trainer.step(), {"step 1", "norm", "not finite"});
  check_values(must(trainer.parameters().get("w")), {0}, 0);
}

TEST_CASE("mistakes in settings and rules are refused by name") {
  const auto create = [](const Optimizer& optimizer, const TrainerOptions& options = {}) {
    return Trainer::create(squares(), on_cpu().device, optimizer, options).status();
  };
  check_error(create(AdamW{.rate = -1}), {"adamw", "the rate", "-1"});
  check_error(create(RAdam{.beta2 = 1}), {"radam", "beta2"});
  check_error(create(Adam{.epsilon = kNan}), {"epsilon"});
  check_error(create(Sgd{.momentum = 1.5}), {"sgd", "momentum", "1.5"});
  check_error(create(Ranger{.period = 0}), {"ranger", "period"});
  check_error(create(BulletAdamW{.clamp = 0}), {"clamp"});
  check_error(create(Sgd(), {.settings = {{.pattern = "v*"}}}), {"no parameter matches \"v*\""});
  check_error(create(Sgd(), {.settings = {{.pattern = "w", .rate_factor = -1}}}), {"\"w\"", "rate factor"});
  check_error(create(Sgd(), {.clip_norm = 0}), {"norm"});
  check_error(create(Sgd(), {.loss = "nothing"}), {"\"nothing\""});
  check_error(create(Optimizer()), {"a name and a rule"});
  check_error(create(with_rule([](Update& update) { return update.state("m"); })), {"own", "never called", "\"m\""});
  check_error(create(with_rule([](Update& update) { return update.keep("m", update.weight()); })), {"keep", "\"m\""});
  check_error(create(with_rule([](Update& update) { return update.rate(); })), {"next weight", "f32[3]", "f32[]"});
  check_error(create(with_rule([](Update&) { return TensorRef(); })), {"empty"});
}

TEST_CASE("the schedules match PyTorch's") {
  using enum Schedule::Kind;
  const auto check_rates = [](const Schedule& schedule, const std::vector<double>& rates) {
    for (int step = 1; step <= 6; ++step)
      CHECK(must(schedule.rate_at(0.1, step, 6)) / rates[step - 1] == doctest::Approx(1).epsilon(1e-6));
  };
  check_rates({.kind = kStep, .steps = 2, .factor = 0.5}, {0.1, 0.1, 0.05, 0.05, 0.025, 0.025});
  check_rates({.kind = kLinear, .final_rate = 0.01, .steps = 4}, {0.1, 0.0775, 0.055, 0.0325, 0.01, 0.01});
  check_rates({.kind = kCosine, .final_rate = 0.01}, {0.1, 0.09397114, 0.0775, 0.055, 0.0325, 0.01602886});
  check_rates({.kind = kExponential, .final_rate = 0.01},
              {0.1, 0.06812921, 0.04641589, 0.03162278, 0.02154435, 0.01467799});
  check_rates({.warmup = 4}, {0.025, 0.05, 0.075, 0.1, 0.1, 0.1});
  check_error(Schedule{.kind = kStep}.rate_at(1, 1, 1), {"steps between"});
  check_error(Schedule{.kind = kExponential}.rate_at(1, 1, 1), {"final rate", "above 0"});
}

}  // namespace
}  // namespace lazuli::testing
