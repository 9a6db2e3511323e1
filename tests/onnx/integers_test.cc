// Integers are exact, and wrap as their type does. What ONNX leaves undefined is an error, unless it is masked. The
// expected values are NumPy's.
#include <absl/strings/str_join.h>

#include "lazuli/tests/onnx/models.h"

namespace lazuli::testing {
namespace {

std::string bracketed(const std::string& constants) { return constants.empty() ? "" : '<' + constants + '>'; }

/// Checks the output y of `body`, in which a is a list of `type`: fed, on each device, and as a constant that is
/// folded.
void check_integers(const std::string& type, const std::vector<int32_t>& a, const std::string& constants,
                    const std::string& body, const std::vector<Exact>& expected) {
  INFO(type, " ", body);
  const std::string list = absl::StrFormat("%s[%d] a", type, a.size());
  const Graph fed = must(imported(absl::StrFormat("(%s) => (double[] y) %s { %s }", list, bracketed(constants), body)));
  for_each_setup([&](const Setup& setup) {
    CHECK(exact_values_of(must(setup.evaluate(fed, {{"a", ints({std::ssize(a)}, a)}})).at("y")) == expected);
  });
  const std::string folded = absl::StrFormat("(float unused) => (double[] y) <%s = {%s}%s%s> { %s }", list,
                                             absl::StrJoin(a, ", "), constants.empty() ? "" : ", ", constants, body);
  CHECK(exact_values_of(result_of(imported(folded), {})) == expected);
}

absl::Status failure_of(const std::string& constants, const std::string& body) {
  const auto graph = imported(absl::StrFormat("(int64[3] a) => (int64[] y) %s { %s }", bracketed(constants), body));
  return on_cpu().evaluate(must(graph), {{"a", ints({3}, {0, 50000, 2'000'000'000})}}).status();
}

TEST_CASE("an int64 is exact between operators") {
  const std::vector<int32_t> a = {3, 50000, 123456};
  const std::string constants = "int64 p = {1000003}, int64 m = {1000}, int64 big = {4294967296}, int64[1] row = {0}";
  const auto check = [&](const std::string& rest, const std::vector<Exact>& expected) {
    check_integers("int64", a, constants, "w = Mul(a, p) " + rest, expected);
  };
  check("y = Mod(w, m)", {9, 0, 368});
  check("n = Neg(w) y = Mod(n, m)", {991, 0, 632});
  check("n = Neg(w) y = Mod<fmod = 1>(n, m)", {-9, 0, -368});
  check("y = Div(w, m)", {3000, 50000150, 123456370});
  check("y = Less(w, big)", {1, 0, 0});
  check("y = Cast<to = 11>(w)", {3000009, 50000150000, 123456370368});
  check("y = Cast<to = 6>(w)", {3000009, -1539457552, -1097681216});
  check("y = ArgMax(w)", {2});
  check("u = Unsqueeze(w, row) c = Concat<axis = 0>(u, u) s = ReduceSum(c) y = Mod(s, m)", {754});
  check("s = CumSum(w, row) y = Mod(s, m)", {9, 9, 377});
  check("s = ReduceMean(w) y = Cast<to = 11>(s)", {57819840125});
  check("s = MatMul(a, a) y = Cast<to = 11>(s)", {17741383945});
  check("s = ReduceProd(a) y = Cast<to = 11>(s)", {18518400000});
}

TEST_CASE("an undefined integer is an error that names its node") {
  check_error(failure_of("", "y = Div(a, a)"), {R"(node "y")", "divided by 0"});
  check_error(failure_of("", "q = Mod(a, a) y = Neg(q)"), {R"(node "q")", "divided by 0"});
  check_error(failure_of("", "f = Cast<to = 1>(a) g = Add(f, f) y = Cast<to = 6>(g)"),
              {R"(node "y")", "row 2", "an i32"});
  check_error(failure_of("", "f = Cast<to = 1>(a) l = Log(f) y = Cast<to = 7>(l)"), {R"(node "y")", "row 0", "an i64"});
  check_error(failure_of("", "n = Neg(a) y = Cast<to = 13>(n)"), {"uint64", "2^63"});
  check_error(failure_of("int64 zero = {0}", "q = Div(zero, zero) y = Add(a, q)"), {"divided by 0"});
}

TEST_CASE("an undefined integer does no harm where another is chosen, as in T5's buckets") {
  check_integers("int64", {0, 1, 100}, "int64 two = {2}",
                 "f = Cast<to = 1>(a) l = Log(f) i = Cast<to = 7>(l) j = Add(i, two) small = Less(a, two) "
                 "y = Where(small, a, j)",
                 {0, 1, 6});
}

TEST_CASE("an undefined integer can be clipped, masked, or cast and left unused") {
  const std::string constants = "int64 zero = {0}, int64 two = {2}, int64 five = {5}, float none = {-1}";
  const auto check = [&](const std::string& rest, const std::vector<Exact>& expected) {
    check_integers("int64", {0, 1, 1000}, constants,
                   "f = Cast<to = 1>(a) l = Log(f) i = Cast<to = 7>(l) seen = Less(zero, a) " + rest, expected);
  };
  check("j = Add(i, two) y = Clip(j, zero, five)", {0, 2, 5});
  check("s = Cast<to = 6>(l) j = Cast<to = 7>(s) y = Clip(j, zero, five)", {0, 0, 5});
  check("m = Cast<to = 7>(seen) y = Mul(m, i)", {0, 0, 6});
  check("g = Cast<to = 1>(i) y = Where(seen, g, none)", {-1, 0, 6});
  check("n = Div(f, f) j = Cast<to = 7>(n) p = Less(zero, j) y = And(p, seen)", {0, 1, 1});
  check("q = Div(five, a) g = Cast<to = 1>(q) y = Where(seen, g, none)", {-1, 5, 0});
  check("q = Mod(five, a) g = Cast<to = 1>(q) y = Where(seen, g, none)", {-1, 0, 5});
}

TEST_CASE("integers from 2^53 on are exact too") {
  const std::string constants =
      "int64 most = {9223372036854775807}, int64 next = {9223372036854775806}, int64 one = {1}, "
      "int64 odd = {9007199254740993}, int64 even = {9007199254740992}";
  const auto check = [&](const std::string& body, const std::vector<Exact>& expected) {
    check_integers("int64", {0, 5}, constants, body, expected);
  };
  check("y = Mod(a, most)", {0, 5});
  check("y = Div(a, most)", {0, 0});
  check("c = Less(a, one) w = Where(c, most, a) y = Equal(w, most)", {1, 0});
  check("c = Less(a, one) w = Where(c, odd, a) y = Less(w, most)", {1, 1});
  check("c = Less(a, one) w = Where(c, odd, a) y = Equal(w, even)", {0, 0});
  check("c = Less(a, one) w = Where(c, next, a) y = Less(w, most)", {1, 1});
  check("n = Neg(a) y = Mod(n, odd)", {0, 9007199254740988});
  check("y = Add(a, most)", {INT64_MAX, INT64_MIN + 4});
  check("y = Mul(a, odd)", {0, 45035996273704965});
}

TEST_CASE("a power of integers is exact") {
  check_integers("int64", {3, -2, 0}, "int64 e = {39}", "y = Pow(a, e)", {4052555153018976267, -549755813888, 0});
  check_integers("int32", {0, 1, 5, 21, -1}, "int32 b = {3}", "y = Pow(b, a)", {1, 3, 243, 1870418611, 0});
  check_integers("int32", {-1, 1, 2}, "int32 e = {-3}", "y = Pow(a, e)", {-1, 1, 0});
}

TEST_CASE("inputs, weights and outputs keep their types") {
  const Graph graph =
      must(imported(R"((uint8[N] a, bool[N] b, float16[N] c) => (uint8[N] x, bool[N] y, float16[N] z, int64[1] i) {
      x = Add(a, a) y = Not(b) z = Mul(c, c) i = ArgMax(a) })"));
  const Arrays found = must(on_cpu().evaluate(graph, {{"a", array_of(DType::kU8, {1}, {200})},
                                                      {"b", array_of(DType::kBool, {1}, {0})},
                                                      {"c", array_of(DType::kF16, {1}, {47})}}));
  for (const auto& [name, dtype, value] :
       {std::tuple("x", DType::kU8, 144), {"y", DType::kBool, 1}, {"z", DType::kF16, 2208}, {"i", DType::kI64, 0}}) {
    CHECK(found.at(name).dtype() == dtype);
    CHECK(found.at(name).at(0) == value);
  }
}

TEST_CASE("an input of a type that the graph lacks has to fit in that type") {
  for (const auto& [type, highest] : {std::pair("int16", INT16_MAX), {"uint16", UINT16_MAX}, {"uint32", INT32_MAX}}) {
    const Graph graph = must(imported(absl::StrFormat("(%s[N] a) => (%s[N] y) { y = Abs(a) }", type, type)));
    CHECK(must(on_cpu().evaluate(graph, {{"a", ints({1}, {highest})}})).at("y").at(0) == highest);
    check_error(on_cpu().evaluate(graph, {{"a", ints({2}, {1, -40000})}}), {"input \"a\"", "outside"});
  }
}

TEST_CASE("a refusal asks for sizes only if they would help") {
  const absl::Status status =
      imported("(uint64[N, M] a) => (uint64[N, M] y) <uint64 b = {9223372036854775808}> { y = Add(a, b) }").status();
  check_error(status, {"cannot be imported:"});
}

TEST_CASE("a computed integer that has to be a constant is named") {
  check_error(imported("(float[1] x) => (float[] y) { count = Cast<to = 7>(x) y = Squeeze(x, count) }"),
              {R"("count" is computed from the data)"});
}

TEST_CASE("integers of up to 32 bits wrap, in casts and in arithmetic") {
  check_integers("int16", {5, 200, -129}, "", "y = Cast<to = 3>(a)", {5, -56, 127});
  check_integers("int64", {-1, 65536, 70000}, "", "y = Cast<to = 4>(a)", {65535, 0, 4464});
  check_integers("int32", {-1, 1}, "", "u = Cast<to = 12>(a) y = Cast<to = 11>(u)", {4294967295, 1});
  check_integers("int16", {30000, -32768}, "", "y = Add(a, a)", {-5536, 0});
  check_integers("uint16", {65535, 300}, "", "y = Mul(a, a)", {1, 24464});
  check_integers("int32", {-1, 7}, "", "u = Cast<to = 12>(a) y = Mul(u, u)", {1, 49});
  check_integers("uint8", {200, 3}, "", "y = Add(a, a)", {144, 6});
  check_integers("uint8", {200, 3}, "uint8 b = {4}", "y = Sub(a, b)", {196, 255});
  check_integers("int8", {-128, -3}, "", "y = Abs(a)", {-128, 3});
  check_integers("int32", {2147483647, 123456789}, "", "y = Add(a, a)", {-2, 246913578});
  check_integers("int32", {2147483647, 123456789}, "", "y = Mul(a, a)", {1, -1757895751});
  check_values(result_of(imported("(float[N] x) => (uint8[N] y) { y = Cast<to = 2>(x) }"),
                         {{"x", floats({4}, {0, 1, 200.7, 257})}}),
               {0, 1, 200, 1});
}

}  // namespace
}  // namespace lazuli::testing
