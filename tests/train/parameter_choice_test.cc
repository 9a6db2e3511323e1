// Unfreezing.
#include "lazuli/tests/support/testing.h"

namespace lazuli::testing {
namespace {

TrainerOptions unfreezing(const char* pattern) { return {.settings = {{.pattern = pattern, .frozen = false}}}; }

TEST_CASE("a setting unfreezes a parameter that the graph has frozen") {
  Graph graph;
  const TensorRef w = graph.parameter("w", {}, Init::constant(3));
  graph.freeze(w);
  graph.set_loss(square(w));
  Trainer trainer = must(Trainer::create(graph, on_cpu().device, Sgd{.rate = 0.25, .momentum = 0}, unfreezing("*")));
  must(trainer.step());
  check_values(must(trainer.parameters().get("w")), {1.5});
}

TEST_CASE("running statistics stay frozen, and a pattern that can unfreeze nothing is an error") {
  Graph graph;
  const TensorRef detached = graph.parameter("detached", {2});
  graph.freeze(detached);
  graph.set_loss(batch_norm("norm", graph.input("x", {kBatch, 2})) + stop_gradient(detached));
  CHECK(must(choose_parameters(graph, unfreezing("*"))).trained ==
        std::vector<std::string>{"norm.weight", "norm.bias"});
  check_error(Trainer::create(graph, on_cpu().device, Sgd(), unfreezing("*running*")),
              {"unfreezes nothing", "running statistic"});
  check_error(Trainer::create(graph, on_cpu().device, Sgd(), unfreezing("detached")), {"no gradient"});
}

}  // namespace
}  // namespace lazuli::testing
