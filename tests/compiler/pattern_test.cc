#include "lazuli/compiler/rewrite/operation_patterns.h"
#include "lazuli/tests/compiler/pass_testing.h"

namespace lazuli::testing {
namespace {

TEST_CASE("a variable matches the same tensor wherever it stands") {
  Graph graph;
  const TensorRef a = graph.input("a", {3});
  const TensorRef b = graph.input("b", {3});
  const m::Variable x;
  const m::Pattern pattern = m::div(x, m::sqrt(x));
  CHECK(pattern.match(a / sqrt(a)).value()[x].name() == "a");
  CHECK_FALSE(pattern.match(a / sqrt(b)));
  CHECK_FALSE(pattern.match(a / exp(a)));
  CHECK_FALSE(pattern.match(a));
}

TEST_CASE("a pattern occurs in a graph if any node matches") {
  Graph graph;
  const TensorRef a = graph.input("a", {3});
  const m::Variable x;
  const m::Pattern pattern = m::div(x, m::sqrt(x));
  graph.add_output("y", sqrt(a) / a);
  CHECK_FALSE(pattern.occurs_in(graph));
  graph.add_output("z", exp(a / sqrt(a)));
  CHECK(pattern.occurs_in(graph));
}

TEST_CASE("a later part of a pattern decides the order of an earlier sum") {
  Graph graph;
  const TensorRef a = graph.input("a", {3});
  const TensorRef b = graph.input("b", {3});
  const m::Variable x;
  const m::Variable y;
  const m::Pattern pattern = m::sub(m::add(x, y), x);
  CHECK(pattern.match((a + b) - a).value()[y].name() == "b");
  CHECK(pattern.match((a + b) - b).value()[y].name() == "a");
}

TEST_CASE("scalars give their values, and an alternative that is not taken binds nothing") {
  Graph graph;
  const TensorRef a = graph.input("a", {3});
  const m::Variable x;
  const m::Variable factor;
  const m::Pattern pattern = m::Pattern::any_of({m::mul(x, m::scalar(factor)), m::sqrt(x)});
  CHECK(pattern.match(0.5 * a).value().number(factor) == 0.5);
  CHECK_FALSE(pattern.match(sqrt(a)).value()[factor].valid());
  CHECK_FALSE(pattern.match(a * a));
}

TEST_CASE("a user's node does not match, even if it uses a class of the library's") {
  Graph graph;
  const TensorRef a = graph.input("a", {3});
  const TensorRef own = add_custom(std::make_shared<Unary>(UnaryFunction{UnaryKind::kSqrt}), {a}, {});
  CHECK_FALSE(m::sqrt(m::Pattern::anything()).match(own));
}

}  // namespace
}  // namespace lazuli::testing
