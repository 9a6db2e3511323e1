// The CPU's vector forms of functions on each instruction set, against the C library in long double.
#include <cmath>
#include <numbers>

#include "lazuli/tests/backends/instruction_sets.h"

namespace lazuli::testing {
namespace {

/// Checks that each result is within four units in the last place.
void check_function(TensorRef (*function)(const Arg&), Exact (*exact)(Exact), DType dtype,
                    const std::vector<Exact>& arguments) {
  const Array x = array_of(dtype, {std::ssize(arguments)}, arguments);
  Graph graph;
  graph.add_output("y", function(graph.input("x", x.shape(), dtype)));
  const Exact unit = dtype == DType::kF32 ? 0x1p-23 : 0x1p-52;

  for (const Device& device : cpu_of_each_instruction_set(1)) {
    const std::vector<Exact> found = exact_values_of(must(Setup{device}.evaluate(graph, {{"x", x}})).at("y"));
    for (size_t i = 0; i < arguments.size(); ++i) {
      const Exact expected = exact(arguments[i]);
      const bool is_right = std::isfinite(expected)
                                ? std::abs(found[i] - expected) <= 4 * unit * std::abs(expected)
                                : found[i] == expected || (std::isnan(found[i]) && std::isnan(expected));
      if (is_right) continue;
      FAIL(device.description(), " gives ", found[i], " for ", arguments[i], ", not ", expected);
    }
    CHECK(found.size() == arguments.size());
  }
}

/// Values that f32 holds, from -`limit` to `limit` and at every magnitude below, and those that are not finite.
std::vector<Exact> arguments_up_to(double limit) {
  std::vector<Exact> arguments = {0, kInf, -kInf, kNan};
  const Array spread = random_floats({2000}, 1, -limit, limit);
  for (int i = 0; i < 2000; ++i)
    arguments.insert(arguments.end(), {spread.values()[i], std::ldexp(spread.values()[i], -(i % 40))});
  return arguments;
}

TEST_CASE("sine and cosine in f32, also beside their zeros and for huge arguments") {
  std::vector<Exact> arguments = arguments_up_to(10000);
  for (int quarter = 1; quarter < 6000; ++quarter)
    arguments.push_back(static_cast<float>(quarter * std::numbers::pi / 2));
  arguments.insert(arguments.end(), {1e9F, -3e38F});
  check_function(sin, [](Exact x) { return std::sin(x); }, DType::kF32, arguments);
  check_function(cos, [](Exact x) { return std::cos(x); }, DType::kF32, arguments);
}

TEST_CASE("exp, log, tanh and the logistic function in f64") {
  check_function(exp, [](Exact x) { return std::exp(x); }, DType::kF64, arguments_up_to(700));
  check_function(log, [](Exact x) { return std::log(x); }, DType::kF64, arguments_up_to(1e6));
  check_function(tanh, [](Exact x) { return std::tanh(x); }, DType::kF64, arguments_up_to(4));
  check_function(sigmoid, [](Exact x) { return 1 / (1 + std::exp(-x)); }, DType::kF64, arguments_up_to(80));
}

TEST_CASE("tanh and the logistic function in f32") {
  for (const double limit : {1., 30.})
    check_function(tanh, [](Exact x) { return std::tanh(x); }, DType::kF32, arguments_up_to(limit));
  check_function(sigmoid, [](Exact x) { return 1 / (1 + std::exp(-x)); }, DType::kF32, arguments_up_to(80));
}

TEST_CASE("powers in f32 are within one unit in the last place, and exact if they can be") {
  const std::vector<Exact> special = {0, -0., 1,  -1,  2,   -2,     3,       -3,   0.5,   -0.5,
                                      7, 1.5, 10, -10, 127, 0x1p24, -0x1p40, kInf, -kInf, kNan};
  std::vector<Exact> bases;
  std::vector<Exact> exponents;
  for (const Exact base : special) {
    bases.insert(bases.end(), special.size(), base);
    exponents.insert(exponents.end(), special.begin(), special.end());
  }
  const Array spread = random_floats({4000}, 1, -1, 1);
  for (int i = 0; i < 4000; i += 2) {
    // The nearer the base is to 1, the larger the exponent.
    bases.push_back(std::exp2(std::ldexp(spread.values()[i], 4 - i % 19)));
    exponents.push_back(std::ldexp(spread.values()[i + 1], 2 + i % 19));
  }

  const Shape shape = {std::ssize(bases)};
  const Arrays inputs = {{"x", array_of(DType::kF32, shape, bases)}, {"y", array_of(DType::kF32, shape, exponents)}};
  Graph graph;
  graph.add_output("z", pow(graph.input("x", shape), graph.input("y", shape)));
  for (const Device& device : cpu_of_each_instruction_set(1)) {
    const std::vector<Exact> found = exact_values_of(must(Setup{device}.evaluate(graph, inputs)).at("z"));
    for (size_t i = 0; i < bases.size(); ++i) {
      const Exact exact = std::pow(bases[i], exponents[i]);
      const auto rounded = static_cast<float>(exact);
      if (std::fpclassify(rounded) == FP_SUBNORMAL) continue;
      const bool is_near = std::isnormal(rounded) && std::abs(found[i] - exact) <= 0x1p-23 * std::abs(exact);
      const bool is_same = found[i] == rounded && std::signbit(found[i]) == std::signbit(rounded);
      const bool is_right = std::isnan(exact) ? std::isnan(found[i]) : is_same || (is_near && rounded != exact);
      CHECK_MESSAGE(is_right, device.description(), " gives ", found[i], " for ", bases[i], " to the ", exponents[i]);
    }
  }
}

TEST_CASE("hard swish, which has a loop of its own") {
  // The slope is a power of two, so that only the sum and the last product round.
  check_function([](const Arg& x) { return x.tensor() * crelu(x.tensor() * 0.25 + 0.5); },
                 [](Exact x) { return x * std::clamp<Exact>(x / 4 + 0.5, 0, 1); }, DType::kF32, arguments_up_to(4));
}

}  // namespace
}  // namespace lazuli::testing
