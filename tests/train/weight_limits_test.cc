#include "lazuli/tests/support/testing.h"

namespace lazuli::testing {
namespace {

/// A table of two copies of two rows, plus a factoriser. Its loss pulls row 0 up and row 1 down without end, and rows 2
/// and 3 only through the factoriser.
Graph factorised_table() {
  Graph graph;
  const TensorRef merged =
      graph.name("merged", graph.parameter("w", {4, 1}) + repeat(graph.parameter("f", {2, 1}), 0, 2));
  graph.set_loss(sparse_matmul(graph.input("rows", {kBatch, 1}, DType::kI32), merged) *
                 graph.input("sign", {kBatch, 1}));
  return graph;
}

Array merged_after_training(const Graph& graph, const Setup& setup, const Optimizer& optimizer,
                            TrainerOptions options = {}) {
  options.optimize = setup.optimize;
  Trainer trainer = must(Trainer::create(graph, setup.device, optimizer, options));
  must(fit(trainer, {{"rows", ints({2, 1}, {0, 1})}, {"sign", floats({2, 1}, {-1, 1})}}, {.steps = 10}));
  Program program = must(Program::compile(graph, trainer.parameters(), {.outputs = {{"merged"}}}));
  must(program.run());
  return must(program.read("merged"));
}

TEST_CASE("a weight plus its factoriser stays within its clamp, also in the rows that no batch names") {
  for_each_setup([](const Setup& setup) {
    for (const Optimizer& optimizer : {Optimizer(Adam{.rate = 1}), Optimizer(SparseAdam{.rate = 1})}) {
      check_values(merged_after_training(factorised_table(), setup, optimizer,
                                         {.settings = {{.pattern = "merged", .clamp = 0.5}}}),
                   {0.5, -0.5, 0.5, -0.5});
    }
  });
}

TEST_CASE("the types of the export limit the weights, and files keep them") {
  Graph built = factorised_table();
  const auto trained_for = [&](const ExportedTensor& tensor) {
    must(set_export_layout(built, {{tensor}}));
    return merged_after_training(must(parse_graph(must(graph_document(built)))), on_any(), Adam{.rate = 1});
  };
  check_values(trained_for({.name = "merged", .type = ExportedTensor::Type::kI8, .multiplier = 64}),
               {127 / 64.0, -2, 127 / 64.0, -2});
  check_values(trained_for({.name = "merged", .multiplier = 255, .limit = 3}), {3, -3, 3, -3});
  check_values(trained_for({.name = "w", .type = ExportedTensor::Type::kI8, .multiplier = 128}),
               {10 + 127 / 128.0, -11, 10, -10}, 1e-5);
  check_values(trained_for({.name = "merged", .type = ExportedTensor::Type::kF32}), {20, -20, 10, -10}, 1e-5);
}

TEST_CASE("a limit that training could not keep is refused") {
  Graph graph = factorised_table();
  graph.name("doubled", graph.find("w") * 2);
  const auto create = [&](const TrainerOptions& options) {
    return Trainer::create(graph, on_cpu().device, Adam(), options).status();
  };
  check_error(create({.settings = {{.pattern = "doubled", .clamp = 1}}}), {"the clamp on \"doubled\"", "from -1 to 1"});
  must(set_export_layout(graph, {{{.name = "merged"}}}));
  check_error(create({.settings = {{.pattern = "w", .frozen = true}}}), {"the export of \"merged\"", "not frozen"});
  check_error(set_export_layout(graph, {{{.name = "l9w"}}}), {"\"l9w\"", "no such tensor"});
  check_error(parse_graph(R"({"lazuli": 1, "export": {"tensors": [{"name": "w", "type": "u8"}]}})"),
              {"export: tensors[0]", "\"i8\""});
}

TEST_CASE("an optimiser's default clamp spares the weights that start beyond it, and one that is asked for does not") {
  Graph graph;
  graph.set_loss(-graph.parameter("w", floats({3}, {11, -11, 1.9799})) * graph.input("x", {kBatch, 3}));
  const auto after_step = [&](const TrainerOptions& options) {
    Trainer trainer = must(Trainer::create(graph, on_any().device, BulletAdamW{.weight_decay = 0}, options));
    must(fit(trainer, {{"x", filled({1, 3}, 1)}}));
    return must(trainer.parameters().get("w"));
  };
  const double change = 1e-3 * 0.1 / std::sqrt(0.001);
  check_values(after_step({}), {11 + change, -11 + change, 1.98});
  check_values(after_step({.settings = {{.pattern = "w", .clamp = 1.98}}}), {1.98, -1.98, 1.98});
}

}  // namespace
}  // namespace lazuli::testing
