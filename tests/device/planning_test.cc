// Each pass where it has to fire, and where it must not.
#include "lazuli/compiler/pipeline.h"
#include "lazuli/device/passes/pipeline.h"
#include "lazuli/device/runtime/backend.h"
#include "lazuli/tests/support/testing.h"

namespace lazuli::testing {
namespace {

Plan plan_for(const Graph& graph, const Limits& limits = {}, bool optimize = true) {
  must(graph.status());
  const Lowered lowered = must(compile_graph({graph, roots_of(GraphData::of(graph), GraphData::of(graph).outputs)},
                                             graph.outputs().size(), {.optimize = optimize}));
  return must(make_plan(lowered.operations, limits, optimize));
}

/// "matmul map | reduce", with a bar between phases.
std::string kinds_of(const Plan& plan) {
  std::string text;
  for (const Phase& phase : plan.phases) {
    if (!text.empty()) text += " |";
    for (const Kernel& kernel : phase.kernels) text += (text.empty() ? "" : " ") + std::string(name_of(kernel.kind));
  }
  return text;
}

struct Fixture {
  std::string kernels(const std::vector<TensorRef>& outputs, const Limits& limits = {}) {
    GraphData::of(graph).outputs.clear();
    for (const TensorRef& output : outputs) GraphData::of(graph).outputs.push_back(GraphData::node_of(output));
    plan = plan_for(graph, limits);
    return kinds_of(plan);
  }

  Graph graph;
  TensorRef x = graph.input("x", {kBatch, 6});
  TensorRef w = graph.parameter("w", {6, 6});
  TensorRef b = graph.parameter("b", {6});
  Plan plan;
};

TEST_CASE_FIXTURE(Fixture, "chains, trees and forks of maps become one kernel") {
  CHECK(kernels({tanh(x * 2 + b) * exp(x)}) == "map");
  const TensorRef shared = exp(x);
  CHECK(kernels({shared + 1, shared * 2}) == "map");
  CHECK(plan.phases[0].kernels[0].outputs.size() == 2);
}

TEST_CASE_FIXTURE(Fixture, "a map that is broadcast or read in another order stays apart") {
  CHECK(kernels({x + exp(b)}) == "map map");
  const TensorRef grown = exp(w);
  CHECK(kernels({grown + transpose(grown, {1, 0})}) == "map map");
}

TEST_CASE_FIXTURE(Fixture, "copies become views, unless an axis would carry into the next") {
  CHECK(kernels({matmul(slice(x, 1, 1, 4), transpose(slice(w, 1, 0, 3), {1, 0}))}) == "matmul");
  CHECK(kernels({exp(reshape(transpose(reshape(x, {kBatch, 2, 3}), {0, 2, 1}), {kBatch, 6}))}) == "map map");
}

TEST_CASE_FIXTURE(Fixture, "the parts of a concat are computed in place") {
  CHECK(kernels({concat({exp(x), tanh(x)}, 1)}) == "map map");
  CHECK(plan.bytes_per_sample == 64);
}

TEST_CASE_FIXTURE(Fixture, "a map after a product is its epilogue, unless the product sums over the batch") {
  const TensorRef product = matmul(x, w);
  CHECK(kernels({relu(product + b)}) == "matmul");
  CHECK(kernels({exp(slice(product, 1, 0, 3))}) == "matmul map");
  CHECK(kernels({exp(gradient(product * x, w))}) == "matmul map");
}

TEST_CASE_FIXTURE(Fixture, "a map before a reduction is its prologue, unless it is wanted too") {
  CHECK(kernels({sum(square(x), {1})}) == "reduce");
  const TensorRef wanted = exp(x);
  CHECK(kernels({wanted, sum(wanted, {1})}) == "map reduce");
}

TEST_CASE_FIXTURE(Fixture, "a softmax loss and its gradient are one kernel with one exponential") {
  const TensorRef loss = softmax_cross_entropy(x + b, graph.input("target", {kBatch, 6}));
  CHECK(kernels({loss, gradient(loss, x)}) == "row");
  CHECK(std::ranges::count(plan.phases[0].kernels[0].formula, Opcode::kExp, &Instruction::opcode) == 1);
}

TEST_CASE_FIXTURE(Fixture, "fusion respects a back end's limits") {
  TensorRef chain = x;
  for (int i = 0; i < 12; ++i) chain = tanh(chain);
  CHECK(kernels({chain}, {.instructions = 4}) == "map map map");
  CHECK(kernels({x + b + graph.parameter("c", {6}) + graph.parameter("d", {6})}, {.views = 4}) == "map map");
  CHECK(kernels({softmax(x)}, {.row_length = 5}) == "reduce reduce map");
}

TEST_CASE_FIXTURE(Fixture, "a tiled phase ends where a sum over the batch is read") {
  const Limits tiles = {.tiles = true, .private_sum_bytes = 1000};
  CHECK(kernels({matmul(matmul(x, w), w)}, tiles) == "matmul matmul");
  CHECK(plan.bytes_per_sample == 64);  // Only the output: the rest stays in the tile.
  CHECK(kernels({x - sum(x, {0})}, tiles) == "reduce | map");
  const TensorRef slope = gradient(square(matmul(x, w)), w);
  CHECK(kernels({slope}, tiles) == "matmul matmul");
  CHECK(kernels({gradient(exp(matmul(x, w)), w)}, {.tiles = true, .private_sum_bytes = 100}) == "matmul | matmul");
  CHECK_FALSE(plan.phases[1].tiled);
}

TEST_CASE_FIXTURE(Fixture, "a tile goes in parts through the kernels that have no large weights") {
  const Limits tiles = {.tiles = true, .private_sum_bytes = 1 << 20};
  const auto runs = [&](int64_t width) {
    const TensorRef weights = graph.parameter("w" + std::to_string(width), {width, width});
    const TensorRef wide = softmax(matmul(x, slice(weights, 0, 0, 6) * 2));
    kernels({sum(softmax(matmul(wide, weights)), {1}) + sum(softmax(matmul(x, w)), {1})}, tiles);
    std::string text;
    for (const TileRun& run : plan.phases.back().runs) text += run.in_parts ? "parts " : "whole ";
    return text;
  };
  const auto count = [&](Region region) { return std::ranges::count(plan.placements, region, &Placement::region); };
  CHECK(runs(128) == "parts whole parts ");
  CHECK(count(Region::kTile) == 3);  // The large product's input and output, and the sum that waits beside them.
  CHECK(runs(64) == "parts ");
  CHECK(count(Region::kTile) == 0);
}

TEST_CASE_FIXTURE(Fixture, "a sum of weights reads a repeat's source, also if it broadcasts") {
  const TensorRef repeated = repeat(slice(w, 0, 0, 2), 0, 3);
  CHECK(kernels({w + repeated}) == "map");
  CHECK(kernels({b + repeated}) == "map");
}

TEST_CASE_FIXTURE(Fixture, "the arena is reused, except at -O0") {
  TensorRef chain = x;
  for (int i = 0; i < 20; ++i) chain = matmul(chain, w);
  graph.add_output("chain", chain);
  CHECK(plan_for(graph).bytes_per_sample == 2 * 64);
  const Plan plain = plan_for(graph, {}, /*optimize=*/false);
  CHECK(plain.bytes_per_sample == 20 * 64);
  CHECK(plain.phases.size() == 20);
}

TEST_CASE("offsets are right past 2^31 elements") {
  Graph graph;
  const TensorRef x = graph.input("x", {65537, 32768});
  graph.add_output("whole", exp(x));
  graph.add_output("other", tanh(x));
  graph.add_output("last_row", neg(slice(x, 0, 65536, 65537)));
  const Plan plan = plan_for(graph);
  const int64_t bytes = int64_t{65537} * 32768 * 4;
  CHECK(plan.fixed_bytes == 2 * bytes + 32768 * 4);
  CHECK(plan.phases[0].kernels[0].extents == Sizes{int64_t{65537} * 32768});
  CHECK(plan.phases[0].kernels[1].inputs[0].offset == int64_t{1} << 31);
  CHECK(plan.placements[plan.phases[0].kernels[1].outputs[0].tensor].offset == 2 * bytes);
}

TEST_CASE("an optimiser's update is one kernel a parameter, in place") {
  const Trainer trainer = must(Trainer::create(small_classifier(), on_cpu().device, AdamW()));
  const std::string kernels = trainer.program().list_kernels();
  const std::string commit = kernels.substr(kernels.find("the commit"));
  CHECK(count_of(" for Binary, Unary\n", commit) == 4);
  CHECK(count_of("sqrt(", commit) == 4);
  CHECK(count_of("in tiles of samples", kernels) == 1);
}

TEST_CASE("state is committed after all reads, even when two tensors swap") {
  Graph graph;
  const TensorRef a = graph.parameter("a", filled({40}, 1));
  const TensorRef b = graph.parameter("b", filled({40}, 2));
  const TensorRef c = graph.parameter("c", filled({40}, 3));
  graph.add_output("old_a", a);
  const auto node = GraphData::node_of;
  GraphData::of(graph).updates = {{node(a), node(b)}, {node(b), node(a)}, {node(c), node(c + a)}};
  for_each_setup([&](const Setup& setup) {
    Program program = setup.compile(graph);
    must(program.run());
    check_values(must(program.read("old_a")), std::vector<double>(40, 1));
    for (const auto& [name, value] : {std::pair("a", 2.0), {"b", 1.0}, {"c", 4.0}}) {
      check_values(must(program.parameters().get(name)), std::vector<double>(40, value));
    }
  });
}

}  // namespace
}  // namespace lazuli::testing
