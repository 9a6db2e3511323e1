// Inputs that have an initializer.
#include "lazuli/tests/onnx/models.h"
#include "lazuli/tests/support/workspace.h"

namespace lazuli::testing {
namespace {

/// `graph`, with all of its initializers among its inputs too.
std::string with_defaults(const std::string& graph) {
  onnx::ModelProto model = onnx_model(graph);
  for (const onnx::TensorProto& tensor : model.graph().initializer()) {
    onnx::ValueInfoProto& input = *model.mutable_graph()->add_input();
    input.set_name(tensor.name());
    input.mutable_type()->mutable_tensor_type()->set_elem_type(tensor.data_type());
  }
  return model.SerializeAsString();
}

constexpr const char* kOffsetModel =
    "(float[N, 2] x) => (float[N, 2] y) <float[2] offset = {10, 20}> { y = Add(x, offset) }";

TEST_CASE("a program uses a default until something is bound, and reads that in each run") {
  const Graph graph = must(parse_graph(with_defaults(R"((float[N, 2] x) => (float[N, 1] y)
      <float[1, 2] w = {1, 2}, int64 shift = {5}> { h = Gemm<transB = 1>(x, w) f = Cast<to = 1>(shift) y = Add(h, f) })")));
  CHECK(graph.optional_inputs().size() == 2);
  for_each_setup([&](const Setup& setup) {
    Program program = setup.compile(graph);
    const auto result = [&] {
      must(program.run());
      return must(program.read("y"));
    };
    CHECK(program.inputs().size() == 1);
    const Arrays data = {{"x", floats({1, 2}, {1, 1})}};
    must(program.bind(data));
    check_values(result(), {8});
    std::vector<float> weights = {10, 20};
    must(program.bind("w", weights));
    check_values(result(), {35});
    weights[0] = 100;
    must(program.bind("shift", ints({}, {-1})));
    check_values(result(), {119});
    must(program.bind(data));
    check_values(result(), {8});
    check_values(must(program.parameters().get("w")), {1, 2});
  });
}

TEST_CASE("a default that is a copy of another is fed on its own") {
  const Graph graph = must(parse_graph(with_defaults(R"((int64[N] token) => (float[N, 2] y)
      <float[2, 2] table = {1, 2, 3, 4}, float[2, 2] head = {1, 3, 2, 4}> { h = Gather(table, token) y = MatMul(h, head) })")));
  const Array token = ints({1}, {0});
  const Array identity = floats({2, 2}, {1, 0, 0, 1});
  check_values(result_of(graph, {{"token", token}}), {5, 11});
  check_values(result_of(graph, {{"token", token}, {"head", identity}}), {1, 2});
  check_values(result_of(graph, {{"token", token}, {"table", identity}}), {1, 3});
}

TEST_CASE("a default that a shape follows from takes no other value") {
  const Graph graph =
      must(parse_graph(with_defaults("(float[4] x) => (float[] y) <int64[2] s = {1, 4}> { y = Reshape(x, s) }")));
  const Array x = filled({4}, 1);
  CHECK(result_of(graph, {{"x", x}}).shape() == Shape{1, 4});
  CHECK(result_of(graph, {{"x", x}, {"s", ints({2}, {1, 4})}}).shape() == Shape{1, 4});
  check_error(on_cpu().evaluate(graph, {{"x", x}, {"s", ints({2}, {2, 2})}}),
              {R"(input "s")", "built for the default"});
}

TEST_CASE_FIXTURE(Workspace, "the executor feeds an input with a default if the data has it, also once converted") {
  write("offset.onnx", with_defaults(kOffsetModel));
  const Array x = floats({1, 2}, {1, 2});
  must(save_arrays(path() / "plain.safetensors", {{"x", x}}));
  must(save_arrays(path() / "fed.safetensors", {{"x", x}, {"offset", floats({2}, {100, 200})}}));
  must(save_arrays(path() / "other.safetensors", {{"x", x}, {"offset", floats({1}, {7})}}));
  output_of("convert offset.onnx offset.safetensors");
  const auto result = [&](const std::string& graph, const std::string& data) {
    output_of(absl::StrFormat("run %s --data %s.safetensors --out r.safetensors", graph, data));
    return tensor("r.safetensors", "y", {1, 2});
  };
  for (const char* graph : {"offset.onnx", "offset.safetensors"}) {
    check_values(result(graph, "plain"), {11, 22});
    check_values(result(graph, "fed"), {101, 202});
  }
  check_values(result("offset.onnx", "other"), {8, 9});
  check_fails(1, "run offset.safetensors --data other.safetensors", {R"("offset")"});
}

TEST_CASE("a model that lists its weights as inputs trains, and one that is fed has to be frozen") {
  Graph graph = must(parse_graph(with_defaults(kLinearModel)));
  CHECK(trainable_names(graph) == std::vector<std::string>{"b", "w"});
  graph.set_loss(square(graph.find("y")));
  const Arrays data = {{"x", floats({1, 2}, {1, 0})}, {"b", floats({1}, {1})}};
  const Sgd sgd = {.rate = 0.25, .momentum = 0};
  Trainer all = must(Trainer::create(graph, on_cpu().device, sgd));
  check_error(fit(all, data, {}), {R"(input "b")", "being trained"});
  Trainer trainer =
      must(Trainer::create(graph, on_cpu().device, sgd, {.settings = {{.pattern = "b", .frozen = true}}}));
  must(fit(trainer, data, {}));
  // y is 1 + 1, so the gradient of w is [4, 0].
  check_values(must(trainer.parameters().get("w")), {0, 2});
  check_values(must(trainer.parameters().get("b")), {3});
}

}  // namespace
}  // namespace lazuli::testing
