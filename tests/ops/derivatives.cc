#include "lazuli/tests/ops/derivatives.h"

#include <map>

namespace lazuli::testing {
namespace {

/// By the name of the tensor that computes them.
using Slopes = std::map<std::string, std::vector<double>>;

std::string slope_name(const TensorRef& y, const TensorRef& x) { return y.name() + " by " + x.name(); }

/// Makes an output of the function and of each of its gradients, and names the gradients of their sums.
Inputs with_gradients(DType dtype, const std::function<TensorRef(Inputs&)>& function) {
  Inputs in(dtype);
  // The square makes the upstream gradient depend on the inputs too.
  const TensorRef y = in.weighted(square(function(in) + 1) / 2);
  in.graph.add_output("y", y);
  for (const TensorRef& x : in.varied) in.graph.add_output("y " + x.name(), in.weighted(gradient(y, x)));
  for (const TensorRef& output : in.graph.outputs()) {
    for (const TensorRef& x : in.varied) in.graph.name(slope_name(output, x), gradient(output, x));
  }
  return in;
}

Slopes measure_slopes(const Inputs& in) {
  Program program = must(Program::compile(in.graph, on_reference().device, {.optimize = false, .training = true}));
  must(program.bind(in.data));
  const auto totals_at = [&](double& element, double value) {
    const double original = std::exchange(element, value);
    must(program.run());
    element = original;
    std::vector<double> totals;
    for (const NamedType& output : program.outputs()) {
      double& total = totals.emplace_back();
      for (const double term : values_of(must(program.read(output.name)))) total += term;
    }
    return totals;
  };
  constexpr double kStep = 0x1p-19;
  const std::vector<TensorRef> outputs = in.graph.outputs();
  Slopes slopes;
  for (const TensorRef& x : in.varied) {
    for (double& element : in.data.at(x.name()).values<double>()) {
      const std::vector<double> above = totals_at(element, element + kStep);
      const std::vector<double> below = totals_at(element, element - kStep);
      for (size_t i = 0; i < outputs.size(); ++i)
        slopes[slope_name(outputs[i], x)].push_back((above[i] - below[i]) / (2 * kStep));
    }
  }
  return slopes;
}

void check_slopes(const Inputs& in, const Slopes& slopes) {
  CAPTURE(std::string(name_of(in.dtype)));
  REQUIRE(!slopes.empty());
  std::vector<std::string> names;
  for (const auto& [name, values] : slopes) names.push_back(name);
  for_each_setup([&](const Setup& setup) {
    Program program = must(Program::compile(in.graph, setup.device, {names, setup.optimize, /*training=*/true}));
    must(program.bind(in.data));
    must(program.run());
    for (const std::string& name : names) {
      CAPTURE(name);
      check_values(must(program.read(name)), slopes.at(name), in.dtype == DType::kF64 ? 1e-7 : 1e-4);
    }
  });
}

}  // namespace

TensorRef Inputs::operator()(const Shape& shape, bool signed_values) {
  const Array values = random_floats(shape.at_batch(kSamples), data.size(), 0.2, 0.8);
  for (size_t i = 0; signed_values && i < values.values().size(); i += 3) values.values()[i] *= -1;
  return varied.emplace_back(fixed(shape, values));
}

TensorRef Inputs::indices(const Shape& shape, const std::vector<int32_t>& values) {
  return fixed(shape, ints(shape.at_batch(kSamples), values));
}

TensorRef Inputs::fixed(const Shape& shape, const Array& values) {
  const std::string name = "input" + std::to_string(data.size());
  data[name] = is_float(values.dtype()) ? converted(values, dtype) : values;
  return graph.input(name, shape, data[name].dtype());
}

TensorRef Inputs::frozen(const Shape& shape) {
  TensorRef parameter = graph.parameter("frozen" + std::to_string(graph.parameters().size()), shape, {}, dtype);
  graph.freeze(parameter);
  return parameter;
}

TensorRef Inputs::weighted(const TensorRef& y) {
  return y * fixed(y.shape(), random_floats(y.shape().at_batch(kSamples), 100 + data.size()));
}

void check_derivatives(const std::string& name, const std::function<TensorRef(Inputs&)>& function) {
  CAPTURE(name);
  const Inputs wide = with_gradients(DType::kF64, function);
  const Inputs narrow = with_gradients(DType::kF32, function);
  const Slopes slopes = measure_slopes(wide);
  check_slopes(narrow, slopes);
  if (on_chosen_device()) return;  // It may take seconds to compile a program.
  check_slopes(wide, slopes);
  for (const auto& alone : slopes) check_slopes(narrow, {alone});
}

}  // namespace lazuli::testing
