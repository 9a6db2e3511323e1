// Integers are exact, wrap as their type does, or are an error. The expected values are NumPy's.
#include <absl/strings/str_join.h>

#include "lazuli/tests/onnx/models.h"

namespace lazuli::testing {
namespace {

std::string bracketed(const std::string& constants) { return constants.empty() ? "" : '<' + constants + '>'; }

/// Checks the output y of `body`, in which a is a list of `type`: fed, on each device, and as a constant that is
/// folded.
void check_integers(const std::string& type, const std::vector<int32_t>& a, const std::string& constants,
                    const std::string& body, const std::vector<double>& expected) {
  INFO(type, " ", body);
  const std::string list = absl::StrFormat("%s[%d] a", type, a.size());
  const Graph fed = must(imported(absl::StrFormat("(%s) => (double[] y) %s { %s }", list, bracketed(constants), body)));
  for_each_setup([&](const Setup& setup) {
    check_values(must(setup.evaluate(fed, {{"a", ints({std::ssize(a)}, a)}})).at("y"), expected, 0);
  });
  const std::string folded = absl::StrFormat("(float unused) => (double[] y) <%s = {%s}%s%s> { %s }", list,
                                             absl::StrJoin(a, ", "), constants.empty() ? "" : ", ", constants, body);
  check_values(result_of(imported(folded), {}), expected, 0);
}

absl::Status failure_of(const std::string& constants, const std::string& body) {
  const auto graph = imported(absl::StrFormat("(int64[3] a) => (int64[] y) %s { %s }", bracketed(constants), body));
  return on_cpu().evaluate(must(graph), {{"a", ints({3}, {0, 50000, 2'000'000'000})}}).status();
}

TEST_CASE("wide integers are exact between operators") {
  const std::vector<int32_t> a = {3, 50000, 123456};
  const std::string constants = "int64 p = {1000003}, int64 m = {1000}, int64 big = {4294967296}, int64[1] row = {0}";
  const auto check = [&](const std::string& rest, const std::vector<double>& expected) {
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

TEST_CASE("an integer that cannot be held is an error that names its node") {
  check_error(failure_of("", "y = Add(a, a)"), {R"(Add "y")", "32 bits"});
  check_error(failure_of("", "y = ReduceSumSquare(a)"), {R"(ReduceSumSquare "y")"});
  check_error(failure_of("", "y = MatMul(a, a)"), {R"(MatMul "y")"});
  check_error(failure_of("", "y = Div(a, a)"), {R"(Div "y")", "undefined"});
  check_error(failure_of("int64 three = {3}", "y = Pow(a, three)"), {R"(Pow "y")"});
  check_error(failure_of("int64 m = {7}", "w = Mul(a, a) y = Mod(w, m)"), {R"(Mul "w")"});
  check_error(failure_of("int64 m = {7}", "w = Mul(a, a) y = Less(w, m)"), {R"(Mul "w")"});
  check_error(failure_of("", "w = Mul(a, a) y = Cast<to = 1>(w)"), {R"(Mul "w")", "53 bits"});
  check_error(failure_of("int64 odd = {9007199254740993}", "y = Mod(odd, a)"), {R"(Mod "y")"});
  check_error(failure_of("", "f = Cast<to = 1>(a) g = Add(f, f) y = Cast<to = 6>(g)"), {R"(Cast "y")"});
  check_error(failure_of("", "f = Cast<to = 1>(a) l = Log(f) y = Cast<to = 7>(l)"), {R"(Cast "y")"});
  check_error(failure_of("", "n = Neg(a) y = Cast<to = 13>(n)"), {R"(Cast "y")"});
  check_error(imported("(float x) => (int64 y) <int64 a = {9007199254740993}, int64 m = {2}> { y = Mod(a, m) }"),
              {"overflowed"});
}

TEST_CASE("an undefined integer does no harm where another is chosen, as in T5's buckets") {
  check_integers("int64", {0, 1, 100}, "int64 two = {2}",
                 "f = Cast<to = 1>(a) l = Log(f) i = Cast<to = 7>(l) j = Add(i, two) small = Less(a, two) "
                 "y = Where(small, a, j)",
                 {0, 1, 6});
}

TEST_CASE("an undefined integer can be clipped, masked, or cast and left unused") {
  const std::string constants = "int64 zero = {0}, int64 two = {2}, int64 five = {5}, float none = {-1}";
  const auto check = [&](const std::string& rest, const std::vector<double>& expected) {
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

TEST_CASE("integers from 2^53 on give exact results, or an error") {
  const std::string constants =
      "int64 most = {9223372036854775807}, int64 next = {9223372036854775806}, int64 one = {1}, "
      "int64 odd = {9007199254740993}, int64 even = {9007199254740992}";
  const auto check = [&](const std::string& body, const std::vector<double>& expected) {
    check_integers("int64", {0, 5}, constants, body, expected);
  };
  check("y = Mod(a, most)", {0, 5});
  check("y = Div(a, most)", {0, 0});
  check("c = Less(a, one) w = Where(c, most, a) y = Equal(w, most)", {1, 0});
  check("c = Less(a, one) w = Where(c, odd, a) y = Less(w, most)", {1, 1});
  for (const char* body : {"c = Less(a, one) w = Where(c, odd, a) y = Equal(w, even)",
                           "c = Less(a, one) w = Where(c, next, a) y = Less(w, most)", "n = Neg(a) y = Mod(n, odd)"})
    check_error(failure_of(constants, body), {"an integer from"});
  for (const char* body : {"y = Equal(most, next)", "n = Sub(most, one) y = Equal(most, n)"})
    check_error(imported(absl::StrFormat("(float x) => (bool y) <%s> { %s }", constants, body)), {"overflowed"});
}

TEST_CASE("a computed integer that has to be a constant is named") {
  check_error(imported("(float[1] x) => (float[] y) { count = Cast<to = 7>(x) y = Tile(x, count) }"),
              {R"("count" is computed from the data)"});
}

TEST_CASE("integers of up to 32 bits wrap, in casts and in arithmetic") {
  check_integers("int16", {5, 200, -129}, "", "y = Cast<to = 3>(a)", {5, -56, 127});
  check_integers("int64", {-1, 65536, 70000}, "", "y = Cast<to = 4>(a)", {65535, 0, 4464});
  check_integers("int32", {-1, 1}, "", "u = Cast<to = 12>(a) y = Cast<to = 11>(u)", {4294967295, 1});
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
