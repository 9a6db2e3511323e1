#include "lazuli/compiler/partition.h"

#include "lazuli/tests/compiler/pass_testing.h"

namespace lazuli::testing {
namespace {

constexpr int64_t kWidth = 8;
constexpr int64_t kWords = 11;

TensorRef add_block(const std::string& name, const TensorRef& x) {
  const TensorRef mixed = layer_norm(name + ".norm1", x + self_attention(name + ".attention", x, 2));
  const TensorRef hidden = gelu(affine(name + ".up", mixed, 2 * kWidth));
  return layer_norm(name + ".norm2", mixed + affine(name + ".down", hidden, kWidth));
}

Graph encoder(int blocks) {
  Graph graph;
  TensorRef x = embedding("words", graph.input("tokens", {kBatch, Dim("length")}, DType::kI32), kWords, kWidth);
  for (int block = 0; block < blocks; ++block) {
    x = add_block(std::to_string(block), x);
    if (block == 0) graph.add_output("early", x);
  }
  graph.add_output("late", x);
  graph.add_output("again", x);
  graph.add_output("pooled", affine("head", sum(x, {1}), 3));
  return graph;
}

std::optional<Partition> partition_of(const Graph& graph) {
  const std::vector<std::string> inputs = {"tokens"};
  return partition_by_sizes({graph, GraphData::of(graph).outputs}, inputs);
}

Arrays outputs_of(Program& program, const Array& tokens) {
  must(program.bind("tokens", tokens));
  must(program.run());
  Arrays found;
  for (const NamedType& output : program.outputs()) found[output.name] = must(program.read(output.name));
  return found;
}

TEST_CASE("what is planned for each size does not grow with the number of layers") {
  const auto count_sized_segments = [](int blocks) {
    const std::optional<Partition> partition = partition_of(encoder(blocks));
    return partition ? std::ranges::count(partition->segments, 0, &SegmentGraph::row_axes) : 0;
  };
  // They are the embedding, attention, and the sum over the length.
  CHECK(count_sized_segments(3) == 3);
  CHECK(count_sized_segments(12) == 3);
}

TEST_CASE("a graph that would gain little stays whole") {
  Graph graph;
  const TensorRef x = cast(graph.input("tokens", {kBatch, Dim("length"), 4}, DType::kI32), DType::kF32);
  graph.add_output("y", softmax(cumsum(affine("layer", softmax(cumsum(x, 1), 1), 4), 1), 1));
  CHECK_FALSE(partition_of(graph).has_value());
}

TEST_CASE("segments give what the whole graph gives, at all sizes and after the weights have changed") {
  const Graph graph = encoder(3);
  Program whole = Setup{on_reference().device, /*optimize=*/false}.compile(graph);
  Program cut = on_any().compile(graph);

  for (int round = 0; round < 2; ++round) {
    const Arrays weights = must(must(Parameters::create(graph, on_reference().device, round)).get_all());
    must(whole.parameters().set_all(weights));
    must(cut.parameters().set_all(weights));
    for (const Shape& shape : {Shape{1, 5}, Shape{3, 17}, Shape{2, 0}, Shape{0, 5}, Shape{5, 1}}) {
      const Array tokens = random_indices(shape, /*seed=*/1, kWords);
      check_arrays(outputs_of(cut, tokens), outputs_of(whole, tokens), 1e-4);
    }
  }
}

TEST_CASE("a fault in a segment names its place, and does not reach the next run") {
  Program program = on_any().compile(encoder(3));
  const Array good = ints({1, 3}, {1, 2, 3});
  const Arrays expected = outputs_of(program, good);

  must(program.bind("tokens", ints({2, 3}, {1, 2, 3, 4, 77, 6})));
  check_error(program.run(), {"77", "\"tokens\""});
  CHECK(same_bits(outputs_of(program, good), expected));
}

TEST_CASE("an error names the layer in which it happened, although the layers are alike") {
  Graph graph;
  TensorRef x = relu(graph.input("x", {kBatch, Dim("length"), 1}));
  for (int layer = 0; layer < 4; ++layer) {
    const std::string name = std::to_string(layer);
    x = matmul(x, graph.parameter("w" + name, floats({1, 1}, {10})));
    for (int step = 0; step < 12; ++step) x = relu(x);
    x = cast(graph.name("bytes" + name, cast(cumsum(x, 1), DType::kI8)), DType::kF32);
  }
  graph.add_output("y", x);
  const std::vector<std::string> inputs = {"x"};
  REQUIRE(partition_by_sizes({graph, GraphData::of(graph).outputs}, inputs).has_value());
  check_error(on_cpu().evaluate(graph, {{"x", filled({1, 1, 1}, 1)}}), {"\"bytes2\"", "above 127"});
}

}  // namespace
}  // namespace lazuli::testing
