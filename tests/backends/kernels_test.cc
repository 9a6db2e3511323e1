// The CPU's routines on each instruction set, at sizes on both sides of each of their thresholds.
#include "lazuli/tests/backends/instruction_sets.h"

namespace lazuli::testing {
namespace {

TEST_CASE("GEMM with ragged rows, depths and columns") {
  const std::vector<std::array<int64_t, 3>> shapes = {{1, 300, 136}, {2, 5, 72},     {3, 257, 8},
                                                      {7, 1, 264},   {13, 129, 131}, {29, 40, 3},
                                                      {31, 600, 48}, {290, 17, 272}, {1700, 9, 20}};
  for (const std::array<int64_t, 3>& shape : shapes) {
    const auto [rows, depth, columns] = shape;
    INFO(shape[0], " x ", shape[1], " x ", shape[2]);
    Graph graph;
    const TensorRef x = graph.input("x", {kBatch, depth}) * graph.parameter("scale", {depth}, Init::uniform(1));
    const auto layer = [&](const std::string& name) {
      return matmul(x, graph.parameter(name, {depth, columns}, Init::uniform(0.2)));
    };
    graph.add_output("biased", layer("a") + graph.parameter("bias", {columns}, Init::uniform(1)));
    graph.add_output("residual", tanh(layer("b") + graph.find("biased")));
    graph.set_loss(mean(square(graph.find("residual")), {1}));
    check_each_instruction_set(graph, {{"x", random_floats({rows, depth}, 1)}});
  }
}

TEST_CASE("GEMM with weights that are large enough to be prefetched, in blocks of odd and of even depth") {
  Graph graph;
  const TensorRef x = graph.input("x", {kBatch, 301});
  const TensorRef product = matmul(x, graph.parameter("a", {301, 272}, Init::uniform(0.2)));
  graph.add_output("plain", product);
  graph.add_output("with epilogue", tanh(matmul(x, graph.parameter("b", {301, 230}, Init::uniform(0.2)))));
  for (const int64_t rows : {3, 4, 11, 53}) check_each_instruction_set(graph, {{"x", random_floats({rows, 301}, 1)}});
}

TEST_CASE("packed weights follow their parameters") {
  Graph graph;
  graph.add_output("y", matmul(graph.input("x", {kBatch, 40}), graph.parameter("w", filled({40, 70}, 1))));
  Program program = on_cpu().compile(graph);
  must(program.bind("x", filled({3, 40}, 1)));
  for (const float weight : {1.F, 2.F, -3.F}) {
    must(program.parameters().set_all({{"w", filled({40, 70}, weight)}}));
    for (int run = 0; run < 2; ++run) {
      must(program.run());
      check_values(must(program.read("y")), std::vector<double>(210, 40 * weight));
    }
  }
}

TEST_CASE("rows that are joined, whole, or taken in pieces, with labels at the seams") {
  for (const int32_t length : {2, 31, 32, 100, 2048, 2049, 2063, 2064, 4100, 6200}) {
    CAPTURE(length);
    Graph graph;
    const TensorRef x = graph.input("x", {kBatch, length}) + graph.parameter("bias", {length}, Init::uniform(1));
    graph.add_output("x_plus_bias", x);
    graph.add_output("normalised", layer_norm("norm", x));
    graph.add_output("softmax", softmax(x) * length);
    graph.add_output("losses", softmax_cross_entropy(x, graph.input("label", {kBatch}, DType::kI32)));
    graph.add_output("slopes", gradient(graph.find("losses"), x));
    const std::vector<int32_t> labels = {0, -1, 2047 % length, 2048 % length, 4096 % length, length - 1, 1};
    const Array logits = random_floats({7, length}, 1, -3, 3);
    logits.values()[2 * length - 1] = kNan;  // In the row without a label.
    logits.values()[6 * length] = -kInf;
    check_each_instruction_set(graph, {{"x", logits}, {"label", ints({7}, labels)}});
  }
}

TEST_CASE("a reduction adds to a gradient that is already there, over a short axis as over a long one") {
  for (const int64_t terms : {3, 40}) {
    CAPTURE(terms);
    Graph graph;
    const TensorRef x = graph.input("x", {terms, 12, 20});
    const TensorRef broadcast = graph.input("broadcast", {12, 20});
    // A factor for each row keeps the last two axes from being merged into one.
    const TensorRef y =
        (x + broadcast) * graph.input("first", {12, 1}) + x * broadcast * graph.input("second", {12, 1});
    graph.add_output("slope", gradient(y, broadcast));
    check_each_instruction_set(graph, {{"x", random_floats({terms, 12, 20}, 1)},
                                       {"broadcast", filled({12, 20}, 1)},
                                       {"first", random_floats({12, 1}, 2)},
                                       {"second", random_floats({12, 1}, 3)}});
  }
}

TEST_CASE("threads combine their maxima over the batch") {
  Graph graph;
  const TensorRef y = tanh(graph.input("x", {kBatch, 20}));
  graph.add_output("largest", max(y, {0}));
  graph.add_output("smallest", min(y, {0, 1}));
  check_each_instruction_set(graph, {{"x", random_floats({20'000, 20}, 1)}});
}

TEST_CASE("the first part of a tile does not overwrite what its later parts have yet to read") {
  // The two large layers take a whole tile at once, and the small ones between them take it in parts. For each part,
  // `first` is dead before `wide` is written. If they shared memory, its longer rows would reach the next part.
  Graph graph;
  const TensorRef first = affine("first", graph.input("x", {kBatch, 256}), 256);
  const TensorRef wide = affine("wide", affine("narrow", first, 8), 640);
  graph.add_output("y", affine("last", wide, 256));
  const Arrays data = {{"x", random_floats({100, 256}, 1)}};
  const Setup one_thread = {must(open_device("cpu", {.threads = 1}))};
  check_arrays(must(one_thread.evaluate(graph, data)), must(on_reference().evaluate(graph, data)), 2e-5);
}

TEST_CASE("a gradient too large for a copy per thread is divided among the threads") {
  Graph graph;
  const TensorRef table = graph.parameter("table", {500, 150}, Init::normal(0.3));
  const TensorRef hidden = sparse_matmul(graph.input("i", {kBatch, 8}, DType::kI32), table);
  graph.set_loss(square(affine("dense", tanh(hidden), 470)));
  const Setup many = {must(open_device("cpu", {.threads = 64}))};

  const std::string kernels = must(Trainer::create(graph, many.device, Sgd())).program().list_kernels();
  CHECK(position_of("spmm_transposed", kernels) > position_of("phase 3", kernels));

  const Arrays data = {{"i", random_indices({300, 8}, 1, 500)}};
  check_distances(must(many.evaluate(graph, data)), must(on_reference().evaluate(graph, data)), 1e-5);
}

TEST_CASE("transposed views, read and written") {
  for (const Shape& shape : {Shape{3, 5}, Shape{4, 7}, Shape{9, 8}, Shape{70, 131}}) {
    Graph graph;
    const TensorRef x = graph.input("x", {kBatch, shape[0], shape[1]});
    graph.add_output("y", transpose(exp(x), {0, 2, 1}) + 1);
    graph.add_output("sums", sum(transpose(x, {0, 2, 1}) * graph.find("y"), {1}));
    check_each_instruction_set(graph, {{"x", random_floats({3, shape[0], shape[1]}, 1)}});
  }
}

TEST_CASE("SpMM and SDDMM, in place and panel by panel") {
  // Table rows, width, slots and samples.
  const std::vector<std::array<int64_t, 4>> shapes = {
      {90, 203, 12, 900}, {5000, 70, 3, 40}, {3, 130, 300, 5}, {50, 1, 1, 700}, {900, 1, 1, 9}};
  for (const auto& [rows, width, slots, samples] : shapes) {
    Graph graph;
    const TensorRef indices = graph.input("i", {kBatch, slots}, DType::kI32);
    const TensorRef table = graph.parameter("table", {rows, width}, Init::uniform(0.1));
    const TensorRef values = graph.input("v", {kBatch, slots}) * graph.parameter("scale", {slots}, Init::uniform(1));
    graph.add_output("y", sparse_matmul(indices, table) * sparse_matmul(indices, table, values));
    graph.set_loss(sum(graph.find("y"), {1}));
    check_each_instruction_set(
        graph, {{"i", random_indices({samples, slots}, 1, rows)}, {"v", random_floats({samples, slots}, 2)}}, 1e-4);
  }
}

TEST_CASE("a row of only -inf has that maximum, and a softmax of zeros, on each instruction set") {
  Graph graph;
  const TensorRef x = graph.input("x", {kBatch, 70});
  graph.add_output("largest", max(x, {1}));
  graph.add_output("weights", softmax(x));
  for (const Device& device : cpu_of_each_instruction_set(1)) {
    INFO(device.description());
    const Arrays results = must(Setup{device}.evaluate(graph, {{"x", filled({1, 70}, -kInf)}}));
    check_values(results.at("largest"), {-kInf}, 0);
    check_values(results.at("weights"), std::vector<double>(70, 0), 0);
  }
}

}  // namespace
}  // namespace lazuli::testing
