// A step that would make a weight, a moment or a statistic infinite or NaN is refused, and changes nothing.
#include "lazuli/tests/train/small_problems.h"

namespace lazuli::testing {
namespace {

Arrays weights_and_state(const Trainer& trainer) {
  Arrays all = must(trainer.parameters().get_all());
  all.merge(must(trainer.program().state().get_all()));
  return all;
}

/// Checks that a step on `bad` fails with `message` and changes nothing, and that steps on `good` work before and
/// after.
void check_refused(Trainer& trainer, const Array& good, const Array& bad, const std::vector<std::string>& message) {
  must(trainer.bind("x", good));
  must(trainer.step());
  const Arrays before = weights_and_state(trainer);
  must(trainer.bind("x", bad));
  const absl::Status refusal = trainer.step();
  check_error(refusal, {"step 2"});
  check_error(refusal, message);
  CHECK(same_bits(weights_and_state(trainer), before));
  must(trainer.bind("x", good));
  must(trainer.step());
  CHECK(trainer.steps() == 2);
}

/// Its loss is 0, and the gradient of w is the mean of x.
Graph with_gradient_x(const Shape& shape, DType dtype = DType::kF32) {
  Graph graph;
  const TensorRef w = graph.parameter("w", shape, Init::constant(1), dtype);
  Sizes sizes = shape.sizes();
  sizes.insert(sizes.begin(), kBatch);
  graph.set_loss((w - stop_gradient(w)) * graph.input("x", Shape(sizes), dtype));
  return graph;
}

TEST_CASE("a gradient that is not finite fails its own step, although the objective is finite") {
  Graph graph;
  graph.parameter("other", {3}, Init::constant(1));
  graph.set_loss(sqrt(graph.parameter("w", {}, Init::constant(1)) * graph.input("x", {kBatch})));
  for_each_setup([&](const Setup& setup) {
    for (const int64_t parts : {1, 2}) {
      Trainer trainer =
          must(Trainer::create(graph, setup.device, AdamW(), {.optimize = setup.optimize, .parts = parts}));
      check_refused(trainer, floats({2}, {1, 4}), floats({2}, {0, 4}), {"gradient of \"w\"", "not finite"});
    }
  });
  for (const Optimizer& optimizer : std::vector<Optimizer>{Sgd(), Adam(), RAdam(), Ranger(), BulletAdamW()}) {
    Trainer trainer = must(Trainer::create(graph, on_cpu().device, optimizer));
    check_refused(trainer, floats({2}, {1, 4}), floats({2}, {0, 4}), {"gradient of \"w\"", "not finite"});
  }
}

TEST_CASE("a gradient whose square overflows fails where the optimiser keeps that square") {
  // The tensor is large enough for threads to share its check, and is no whole number of vectors.
  const Shape shape = {501, 503};
  const Array ones = filled({1, 501, 503}, 1);
  const Array large = filled({1, 501, 503}, 1);
  Trainer adamw = must(Trainer::create(with_gradient_x(shape), on_cpu().device, AdamW()));
  large.set(shape.elements() - 1, -2e19);
  check_refused(adamw, ones, large, {"gradient of \"w\"", "too large"});

  Trainer small = must(Trainer::create(with_gradient_x({}), on_any().device, AdamW()));
  check_refused(small, filled({1}, 1.8e19), filled({1}, 1.9e19), {"gradient of \"w\"", "too large", "1.84e+19"});

  // Each of these squares is finite, although their sum is not.
  must(adamw.bind("x", filled({1, 501, 503}, 1.8e19)));
  must(adamw.step());

  Trainer sgd = must(Trainer::create(with_gradient_x({}), on_any().device, Sgd{.rate = 1e-30}));
  must(sgd.bind("x", filled({1}, 3e30)));
  must(sgd.step());
  check_values(must(sgd.parameters().get("w")), {-2});

  Trainer doubles = must(Trainer::create(with_gradient_x({}, DType::kF64), on_cpu().device, AdamW()));
  check_refused(doubles, must(Array::from<double>({1}, {1e150})), must(Array::from<double>({1}, {1e160})),
                {"too large"});
}

TEST_CASE("a finite gradient does not overflow a weight or a velocity, whatever the settings") {
  const auto check = [](const Optimizer& optimizer, float good, float bad, const char* reason) {
    Trainer trainer = must(Trainer::create(with_gradient_x({}), on_cpu().device, optimizer));
    check_refused(trainer, filled({1}, good), filled({1}, bad), {reason});
  };
  check(Sgd{.rate = 2}, 1, 3e38, "too large");
  check(Sgd{.rate = 1e12}, 1e-12, 1e30, "next value of \"w\"");
  check(AdamW{.weight_decay = 100}, 1, 1e20, "next moment2 of \"w\"");

  Trainer adam = must(Trainer::create(with_gradient_x({}), on_cpu().device, Adam{.weight_decay = 1e22}));
  must(adam.bind("x", filled({1}, 1)));
  check_error(adam.step(), {"step 1", "next moment2"});
}

TEST_CASE("each place of a gradient is checked") {
  for (const int64_t count : {1, 7, 16, 83}) {
    Trainer trainer = must(Trainer::create(with_gradient_x({count}), on_cpu().device, AdamW()));
    for (int64_t place = 0; place < count; ++place) {
      const Array x = filled({1, count}, -1);
      x.set(place, place % 2 == 0 ? 1e20 : -1e20);
      must(trainer.bind("x", x));
      check_error(trainer.step(), {"step 1", "gradient of \"w\""});
    }
  }
}

TEST_CASE("a rule of the user's, or one that may divide by 0, has its new values checked") {
  const auto rule = [](Update& update) {
    const TensorRef cubes = update.keep("cubes", update.state("cubes") + pow(update.gradient(), 3));
    return update.weight() - update.rate() * update.gradient() / cubes;
  };
  Trainer own = must(Trainer::create(with_gradient_x({}), on_any().device, {.name = "own", .rule = rule}));
  check_refused(own, filled({1}, 2), filled({1}, 1e15), {"next cubes of \"w\"", "not finite"});

  Trainer adam = must(Trainer::create(with_gradient_x({}), on_any().device, Adam{.beta2 = 0, .epsilon = 0}));
  check_refused(adam, filled({1}, 2), filled({1}, 0), {"next value of \"w\"", "not finite"});
}

TEST_CASE("a running variance that overflows fails its step") {
  Graph graph;
  graph.set_loss(square(batch_norm("norm", graph.input("x", {kBatch, 1}))));
  Trainer trainer = must(Trainer::create(graph, on_any().device, AdamW()));
  check_refused(trainer, floats({2, 1}, {1, 2}), floats({2, 1}, {1e25, -1e25}), {"norm.running_var", "not finite"});
}

TEST_CASE("state that has overflowed is never saved") {
  const Folder folder;
  const auto rule = [](Update& update) {
    return update.weight() - 1 / update.keep("sum", update.state("sum") + 1e8 * update.gradient());
  };
  const Optimizer unchecked = {.name = "own", .rule = rule, .check = StepCheck::kGradient};
  Trainer trainer = must(Trainer::create(with_gradient_x({}), on_cpu().device, unchecked));
  const FitOptions options = {.steps = 2, .checkpoint = folder / "run.safetensors", .checkpoint_every = 1};
  check_error(fit(trainer, {{"x", filled({1}, 3e30)}}, options), {"lazuli.sum.w", "not finite after step 2"});
  check_values(must(load_arrays(options.checkpoint)).at("lazuli.sum.w"), {3e38});
}

}  // namespace
}  // namespace lazuli::testing
