// Each shortcut of the CPU's routines where it has to be taken, and where it must not.
#include "lazuli/backends/cpu/elementwise/bytecode.h"
#include "lazuli/backends/cpu/elementwise/routines.h"
#include "lazuli/backends/cpu/gemm/fused_bias.h"
#include "lazuli/backends/cpu/instruction_set.h"
#include "lazuli/backends/cpu/schedule/stage.h"
#include "lazuli/backends/cpu/schedule/streaming.h"
#include "lazuli/compiler/pipeline.h"
#include "lazuli/device/passes/pipeline.h"
#include "lazuli/tests/support/testing.h"

namespace lazuli::testing {
namespace {

using StepKind = cpu::VectorInstruction::Kind;

struct Formulas {
  Plan plan_of(const std::vector<TensorRef>& outputs) const {
    must(graph.status());
    std::vector<int> nodes;
    std::ranges::transform(outputs, std::back_inserter(nodes), GraphData::node_of);
    return must(make_plan(must(compile_graph({graph, nodes}, nodes.size(), {})).operations, limits, /*optimize=*/true));
  }
  Kernel last_kernel(const std::vector<TensorRef>& outputs) const {
    return plan_of(outputs).phases.back().kernels.back();
  }

  /// The steps of this kind that go through every element.
  int count(StepKind kind, const std::vector<TensorRef>& outputs) const {
    const Kernel kernel = last_kernel(outputs);
    const cpu::Primitives simd = cpu::primitives_for(cpu::InstructionSet::kBaseline);
    const cpu::Bytecode code = cpu::translate(kernel, simd, {cpu::kNoAxis, kernel.rank() - 1, false}, kNoValue);
    int found = 0;
    for (const cpu::BytecodePass& pass : code.passes) {
      for (const int step : pass.by_element) found += code.instructions[step].kind == kind ? 1 : 0;
    }
    return found;
  }

  bool has_addend(const std::vector<TensorRef>& outputs) const {
    const Kernel kernel = last_kernel(outputs);
    return cpu::find_fused_bias(kernel, cpu::choose_roles(kernel, 8)).view != kNoValue;
  }

  Limits limits = {.skips_guarded_kernels = true};
  Graph graph;
  TensorRef x = graph.input("x", {kBatch, 64});
  TensorRef y = graph.input("y", {kBatch, 64});
  TensorRef bias = graph.parameter("bias", {64});
};

TEST_CASE_FIXTURE(Formulas, "two operations share a loop, unless the first one's result is needed") {
  const TensorRef product = x * y;
  CHECK(count(StepKind::kCompute, {1 + product}) == 1);
  CHECK(count(StepKind::kCompute, {crelu(x)}) == 1);
  CHECK(count(StepKind::kCompute, {where(x < y, x, 0)}) == 1);
  CHECK(count(StepKind::kCompute, {product, 1 + product}) == 2);
  CHECK(count(StepKind::kCompute, {1 + x / y}) == 2);
}

TEST_CASE_FIXTURE(Formulas, "the logistic function, hard swish and quantising each take one loop") {
  CHECK(count(StepKind::kCompute, {sigmoid(x)}) == 1);
  CHECK(count(StepKind::kCompute, {y * sigmoid(x)}) == 1);
  CHECK(count(StepKind::kCompute, {x * crelu(x * 0.2 + 0.5)}) == 1);
  CHECK(count(StepKind::kCompute, {quantize(x, 0.3, graph.constant(3, DType::kU8))}) == 1);
}

TEST_CASE_FIXTURE(Formulas, "a label costs no loop, unlike a target for each class") {
  const TensorRef labelled = softmax_cross_entropy(x, graph.input("label", {kBatch}, DType::kI32));
  const std::vector both = {labelled, gradient(labelled, x)};
  CHECK(count(StepKind::kSelectColumn, both) == 1);
  CHECK(count(StepKind::kPositions, both) == 0);
  CHECK(count(StepKind::kCompute, both) == 2);
  CHECK(count(StepKind::kSelectColumn, {softmax_cross_entropy(x, y)}) == 0);
}

TEST_CASE_FIXTURE(Formulas, "a result of 8 MB is written past the caches, unless a kernel reads it") {
  const TensorRef spread = softmax(x);
  const auto least_batch = [&](const std::vector<TensorRef>& outputs) {
    const Plan plan = plan_of(outputs);
    return cpu::min_streamed_batch(plan, plan.phases[0].kernels[0]);
  };
  CHECK(least_batch({spread}) == 32768);
  CHECK(least_batch({spread, affine("next", spread, 8)}) == INT64_MAX);
}

TEST_CASE("streamed results have the bits of those of a small batch") {
  for (const int64_t width : {3, 1001, 5000}) {
    Graph graph;
    const TensorRef x = graph.input("x", {kBatch, width});
    graph.add_output("row", softmax(x));
    graph.add_output("map", exp(graph.input("y", {kBatch, width})));
    const Array values = random_floats({(int64_t{2} << 20) / width + 3, width}, 1);
    Evaluator evaluator = must(Evaluator::create(graph, must(Parameters::create(graph, on_cpu().device))));
    const Arrays data = {{"x", values}, {"y", values}};
    CHECK(same_bits(must(evaluator.run(data)), must(evaluator.run(data, /*batch=*/100))));
  }
}

TEST_CASE_FIXTURE(Formulas, "the micro-kernel adds a bias, unless the bare matmul is needed") {
  const TensorRef product = matmul(x, graph.parameter("w", {64, 64}));
  CHECK(has_addend({relu(product + bias)}));
  CHECK(has_addend({y + product}));
  CHECK_FALSE(has_addend({product, product + bias}));
  CHECK_FALSE(has_addend({product * bias}));
  CHECK_FALSE(has_addend({product + graph.input("each_row", {kBatch, 1})}));
  CHECK(has_addend({affine("ragged", x, 61)}));
}

TEST_CASE("a sum of products of rows keeps its sums in registers, if the rows fill a vector") {
  const auto is_taken = [](int64_t width, int64_t summed_axis, DType dtype = DType::kF32) {
    Formulas formulas;
    const TensorRef windows = formulas.graph.input("windows", {kBatch, 5, 6, 9, width}, dtype);
    const TensorRef weights = formulas.graph.parameter("weights", {1, 6, 9, width}, Init::uniform(1), dtype);
    const TensorRef y = sum(windows * weights, {summed_axis});
    formulas.graph.add_output("sums", y);
    if (dtype == DType::kF32) {
      const Arrays data = {{"windows", random_floats({3, 5, 6, 9, width}, 1)}};
      check_values(must(on_cpu().evaluate(formulas.graph, data)).at("sums"),
                   values_of(must(on_reference().evaluate(formulas.graph, data)).at("sums")));
    }
    return cpu::is_product_sum(formulas.last_kernel({y}), /*lanes=*/8);
  };
  CHECK(is_taken(37, 3));
  CHECK_FALSE(is_taken(7, 3));
  CHECK_FALSE(is_taken(37, 4));
  CHECK_FALSE(is_taken(37, 3, DType::kF64));
}

TEST_CASE_FIXTURE(Formulas, "matmuls share a packed copy if they read the same weights in the same way") {
  const TensorRef w = graph.parameter("w", {64, 64});
  const cpu::Primitives simd = cpu::primitives_for(cpu::InstructionSet::kBaseline);
  const TensorRef twice = matmul(matmul(x, w), w);
  const TensorRef turned = matmul(twice, transpose(w, {1, 0}));
  const TensorRef left = matmul(turned, slice(w, 1, 0, 32));
  const Plan plan =
      plan_of({left, matmul(turned, slice(w, 1, 32, 64)), matmul(turned, graph.parameter("v", {64, 64}))});
  cpu::PackedWeights::Shared shared;
  cpu::PackedWeights weights(shared);
  std::vector<int> copies;
  for (const Kernel& kernel : plan.phases[0].kernels) copies.push_back(weights.add({kernel, simd}, plan));
  CHECK(copies == std::vector{0, 0, 1, 2, 3, 4});
}

}  // namespace
}  // namespace lazuli::testing
