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
