#include "lazuli/tests/compiler/pass_testing.h"

namespace lazuli::testing {
namespace {

/// Three results: which elements are negative, as i32, and then x² and 3x.
class SignSquareTriple final : public TupleOperation {
 public:
  SignSquareTriple() : TupleOperation("SignSquareTriple", Attributes()) {}

  absl::StatusOr<TensorTypes> result_types(Operands inputs) const override {
    LZ_RETURN_IF_ERROR(expect(inputs, {kAnyFloat}));
    return TensorTypes{{DType::kI32, inputs[0].shape()}, inputs[0].type, inputs[0].type};
  }

  void emit_results(Recorder& recorder, Operands inputs, Operands outputs) const override {
    const Shape& domain = inputs[0].shape();
    recorder.map(domain, {dense_view(inputs[0])}, dense_view(outputs[0]), [](auto x) { return x[0] < 0; });
    recorder.map(domain, {dense_view(inputs[0])}, dense_view(outputs[1]), [](auto x) { return x[0] * x[0]; });
    recorder.map(domain, {dense_view(inputs[0])}, dense_view(outputs[2]), [](auto x) { return 3 * x[0]; });
  }
};

std::vector<TensorRef> sign_square_triple(const TensorRef& x, int count = 3) {
  return add_custom_tuple(std::make_shared<SignSquareTriple>(), {x}, count, [](const Backward& backward) {
    const auto gradient_of = [&](int result) -> Arg {
      return backward.gradients[result].valid() ? Arg(backward.gradients[result]) : Arg(0);
    };
    // The slope of the square, 2x, is written with the third result.
    return gradient_of(1) * (backward.outputs[2] * 2 / 3) + gradient_of(2) * backward.input().graph().constant(3);
  });
}

TEST_CASE("an operation with several results is computed once, and differentiated through any of them") {
  Graph graph;
  const TensorRef x = graph.input("x", {kBatch});
  const std::vector<TensorRef> results = sign_square_triple(x);
  graph.add_output("is_negative", results[0]);
  graph.add_output("triple", sign_square_triple(x)[2]);
  graph.add_output("of_square", gradient(results[1], x));
  graph.add_output("of_both", gradient(results[1] * results[2], x));
  graph.add_output("second", gradient(graph.find("of_both"), x));
  CHECK(count_of("= SignSquareTriple", on_cpu().compile(graph).list_operations()) == 1);

  for_each_setup([&](const Setup& setup) {
    const Arrays found = must(setup.evaluate(graph, {{"x", floats({2}, {-1, 2})}}));
    check_values(found.at("is_negative"), {1, 0});
    check_values(found.at("triple"), {-3, 6});
    check_values(found.at("of_square"), {-2, 4});
    check_values(found.at("of_both"), {9, 36});
    check_values(found.at("second"), {-18, 36});
  });
}

TEST_CASE("results that depend on parameters alone are derived weights") {
  Graph graph;
  const std::vector<TensorRef> results = sign_square_triple(graph.parameter("w", {2}, Init::constant(4)));
  graph.add_output("y", graph.input("x", {kBatch, 2}) * results[1] + results[2]);
  check_text(on_cpu().compile(graph).list_operations(), {"when the parameters have changed"});
  check_values(must(on_cpu().evaluate(graph, {{"x", floats({1, 2}, {1, 2})}})).at("y"), {28, 44});
}

TEST_CASE("a wrong count of results or a wrong input is the graph's error") {
  Graph graph;
  const std::vector<TensorRef> results = sign_square_triple(graph.input("x", {2}), /*count=*/2);
  CHECK((results.size() == 2 && !results[1].valid()));
  check_error(graph.status(), {"SignSquareTriple", "it has 3 results, not 2"});

  Graph other;
  CHECK_FALSE(sign_square_triple(other.input("x", {2}, DType::kI32))[2].valid());
  check_error(other.status(), {"SignSquareTriple", "must be floats"});
}

}  // namespace
}  // namespace lazuli::testing
