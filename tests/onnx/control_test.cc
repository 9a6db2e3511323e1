// Loops, branches and functions, and the limits on what a file may ask of them.
#include "lazuli/tests/onnx/models.h"

namespace lazuli::testing {
namespace {

TEST_CASE("a loop over a free length becomes a scan, whose weights are trained") {
  const Graph graph = must(imported(R"((float[N] x) => (float y) <float weight = {2}, float start = {0}> {
      length = Size(x)
      y = Loop(length, , start) <body = step (int64 i, bool go, float total) => (bool on, float next) {
        on = Identity(go)
        element = Gather(x, i)
        scaled = Mul(total, weight)
        next = Add(scaled, element)
      }> })"));
  check_values(result_of(graph, {{"x", floats({3}, {1, 0, 1})}}), {5});
  check_values(result_of(graph, {{"x", floats({5}, {1, 1, 0, 0, 1})}}), {25});

  Graph with_slope = graph.clone();
  with_slope.add_output("slope", gradient(with_slope.find("y"), with_slope.find("weight")));
  check_values(must(on_cpu().evaluate(with_slope, {{"x", floats({3}, {1, 0, 1})}})).at("slope"), {4});
}

TEST_CASE("a loop without steps may index nothing") {
  const absl::StatusOr<Graph> graph = imported(R"((float[N] x) => (float y) <float start = {7}> {
      length = Size(x)
      y = Loop(length, , start) <body = step (int64 i, bool go, float last) => (bool on, float next) {
        on = Identity(go)
        next = Gather(x, i) }> })");
  check_values(result_of(graph, {{"x", floats({0}, {})}}), {7});
}

TEST_CASE("a bias that lacks a direction is refused") {
  check_error(imported(R"((float[3, 1, 1] x, float[1, 1, 1] w, float[0, 2] b) => (float[3, 1, 1, 1] y) {
      y = RNN<hidden_size = 1>(x, w, w, b) })"),
              {"RNN", "[0, 2]"});
}

TEST_CASE("no elements broadcast against one") {
  const absl::StatusOr<Graph> graph = imported("(float[1, A] a, float[1, B] b) => (float[1, C] y) { y = Add(a, b) }");
  CHECK(result_of(graph, {{"a", floats({1, 0}, {})}, {"b", floats({1, 1}, {1})}}).shape() == Shape{1, 0});
  check_values(result_of(graph, {{"a", floats({1, 2}, {3, 4})}, {"b", floats({1, 1}, {1})}}), {4, 5});
}

TEST_CASE("a recurrent module that is called twice has one set of weights, and its batch can be cut") {
  onnx::ModelProto model = onnx_model(R"((float[N, L, 2] x) => (float[N, L, 2] y)
      <float[1, 2, 2] w = {1, 2, 3, 4}, float[1, 2, 2] u = {0, 1, 0, 0}, int64[1] one = {1}> {
      w2 = Identity(w)  u2 = Identity(u)
      steps = Transpose<perm = [1, 0, 2]>(x)
      a = RNN<hidden_size = 2, activations = ["Relu"]>(steps, w, u)  b = Squeeze(a, one)
      c = RNN<hidden_size = 2, activations = ["Relu"]>(b, w2, u2)  d = Squeeze(c, one)
      y = Transpose<perm = [1, 0, 2]>(d) })");
  // PyTorch's names.
  const std::map<std::string, std::string> names = {
      {"w", "onnx::RNN_1"}, {"u", "onnx::RNN_2"}, {"w2", "onnx::RNN_3"}, {"u2", "onnx::RNN_4"}};
  const auto rename = [&](std::string& name) { name = names.contains(name) ? names.at(name) : name; };
  model.set_producer_name("pytorch");
  for (onnx::TensorProto& tensor : *model.mutable_graph()->mutable_initializer()) rename(*tensor.mutable_name());
  for (onnx::NodeProto& node : *model.mutable_graph()->mutable_node()) {
    if (node.op_type() == "RNN") node.set_name(node.output(0) == "a" ? "/encoder/RNN" : "/encoder_1/RNN");
    std::ranges::for_each(*node.mutable_input(), rename);
    std::ranges::for_each(*node.mutable_output(), rename);
  }
  const Graph graph = must(parse_graph(model.SerializeAsString()));
  CHECK(trainable_names(graph) == std::vector<std::string>{"encoder.weight_hh", "encoder.weight_ih"});

  Evaluator evaluator = must(Evaluator::create(graph, must(Parameters::create(graph, on_cpu().device))));
  check_values(must(evaluator.run({{"x", floats({2, 2, 2}, {1, 0, 0, 0, 0, 0, 0, 1})}}, /*batch=*/1)).at("y"),
               {7, 15, 18, 9, 0, 0, 10, 22});
}

TEST_CASE("a branch may depend on the data") {
  const absl::StatusOr<Graph> graph = imported(R"((float[2] x, bool twice) => (float[M] y) {
      y = If(twice) <then_branch = a () => (float[4] t) { t = Concat<axis = 0>(x, x) },
                     else_branch = b () => (float[2] e) { e = Neg(x) }> })");
  const auto with = [&](Exact twice) {
    return result_of(graph, {{"x", floats({2}, {1, 2})}, {"twice", array_of(DType::kBool, {}, {twice})}});
  };
  check_values(with(1), {1, 2, 1, 2});
  check_values(with(0), {-1, -2});
}

TEST_CASE("a loop that does not end fails its run, and one whose state grows is unrolled only so far") {
  const auto loop = [](const char* steps, const char* next) {
    return imported(absl::StrFormat(R"((float[1] x) => (float[M] y) <int64 steps = {%s}> {
      y = Loop(steps, , x) <body = step (int64 i, bool go, float[K] h) => (bool on, float[L] next) {
        on = Identity(go)
        next = %s }> })",
                                    steps, next));
  };
  const Arrays data = {{"x", floats({1}, {3})}};
  check_values(result_of(loop("2", "Concat<axis = 0>(h, x)"), data), {3, 3, 3});
  check_error(loop("1025", "Concat<axis = 0>(h, x)"), {"1024"});
  const absl::StatusOr<Graph> endless = loop("9223372036854775807", "Neg(h)");
  check_error(endless.ok() ? on_cpu().evaluate(*endless, data).status() : endless.status(), {"1048576"});
}

/// y = f0(x), where each of `count` functions calls the next one `calls` times, and the last calls `innermost`.
absl::StatusOr<Graph> nested_functions(int count, int calls, const std::string& innermost) {
  onnx::ModelProto model = onnx_model("(float[1] x) => (float[1] y) { y = own.f0(x) }");
  for (int i = 0; i < count; ++i) {
    onnx::FunctionProto& function = *model.add_functions();
    function.set_name("f" + std::to_string(i));
    function.set_domain("own");
    *function.add_opset_import() = model.opset_import(0);
    function.add_input("v0");
    function.add_output("v" + std::to_string(calls));
    for (int call = 0; call < calls; ++call) {
      onnx::NodeProto& node = *function.add_node();
      node.set_op_type(i + 1 < count ? "f" + std::to_string(i + 1) : innermost);
      node.set_domain(node.op_type().starts_with('f') ? "own" : "");
      node.add_input("v" + std::to_string(call));
      node.add_output("v" + std::to_string(call + 1));
    }
  }
  return parse_graph(model.SerializeAsString());
}

TEST_CASE("the model's functions are inlined, within limits") {
  check_values(result_of(nested_functions(2, 2, "Sqrt"), {{"x", floats({1}, {65536})}}), {2});
  check_error(nested_functions(2, 1, "f0"), {"32"});
  check_error(nested_functions(30, 2, "Neg"), {"131072"});
}

TEST_CASE("a refusal's first line names the missing operators") {
  const std::string message(
      imported("(float[1] x) => (float[1] y) { a = Foo(x) b = Bar(a) y = Foo(b) }").status().message());
  check_text(message.substr(0, message.find('\n')), {"lacks the operators Foo, Bar"});
}

}  // namespace
}  // namespace lazuli::testing
