#include "lazuli/compiler/passes/eliminate_common_subexpressions.h"
#include "lazuli/tests/compiler/pass_testing.h"

namespace lazuli::testing {
namespace {

TEST_CASE("equal operations on the same inputs are merged") {
  Graph graph;
  const TensorRef x = graph.input("x", {kBatch});
  const TensorRef first = exp(x * 2);
  graph.add_output("y", first + exp(x * 2));
  CHECK(after({eliminate_common_subexpressions}, graph) == R"(
%1 = Constant(2, f32[])
%2 = Binary(mul) x, %1
%3 = Unary(exp) %2
y = Binary(add) %3, %3
return y
)");
}

TEST_CASE("attributes that print alike or compare equal as numbers still differ") {
  Graph graph;
  const TensorRef x = graph.input("x", {kBatch}, DType::kF64);
  graph.add_output("a", clamp(x, 0, 0.1));
  graph.add_output("b", clamp(x, 0, static_cast<float>(0.1)));
  graph.add_output("c", x / 0.0);
  graph.add_output("d", x / -0.0);
  graph.add_output("e", x - graph.input("z", {kBatch}, DType::kF64));
  graph.add_output("f", graph.find("z") - x);
  CHECK_FALSE(changes(eliminate_common_subexpressions, graph));
}

/// Its attributes, if it is given any, say how to compare it.
class TimesFactor final : public FormulaOperation {
 public:
  explicit TimesFactor(double factor) : FormulaOperation("TimesFactor", "", 1), factor_(factor) {}
  TimesFactor(double factor, const Attributes& attributes)
      : FormulaOperation("TimesFactor", attributes, 1), factor_(factor) {}

  Scalar formula(const Point& point) const override { return point[0] * point[0] * factor_; }

 private:
  double factor_;
};

TEST_CASE("a user's operation and its gradient are merged only if it has attributes") {
  for (const bool has_attributes : {false, true}) {
    Graph graph;
    const TensorRef x = graph.input("x", {1});
    int count = 0;
    for (const double factor : {2, 2, 3}) {
      const auto operation = has_attributes ? std::make_shared<TimesFactor>(factor, Attributes{{"factor", factor}})
                                            : std::make_shared<TimesFactor>(factor);
      const TensorRef y = add_formula(operation, {x});
      graph.add_output(std::to_string(count++), concat({y, gradient(y, x)}, 0));
    }
    const std::string operations = on_cpu().compile(graph).list_operations();
    CHECK(count_of("= TimesFactor", operations) == (has_attributes ? 2 : 3));
    CHECK(count_of("= FormulaBackward", operations) == (has_attributes ? 2 : 3));

    const Arrays results = must(on_cpu().evaluate(graph, {{"x", floats({1}, {5})}}));
    check_values(results.at("1"), {50, 20});
    check_values(results.at("2"), {75, 30});
  }
}

}  // namespace
}  // namespace lazuli::testing
