#include <sys/mman.h>
#include <unistd.h>

#include <bit>
#include <cfenv>
#include <cmath>

#include "lazuli/tests/backends/instruction_sets.h"

namespace lazuli::testing {
namespace {

/// Floats of every size and both signs, and the special ones.
std::vector<float> all_sorts_of_floats() {
  std::vector<float> values = {0, kInf, -kInf, kNan, 88.72F, 88.73F, -87.3F, -103.9F, 0.5, 1.5, 2.5, -0.5, 8388607.5};
  for (uint32_t bits = 0x00800000; bits < 0x7F800000; bits += 20'011) {
    values.insert(values.end(), {std::bit_cast<float>(bits), -std::bit_cast<float>(bits)});
  }
  return values;
}

TEST_CASE("vector functions are within a few units in the last place, over the whole range") {
  struct Function {
    UnaryFunction function;
    double (*exact)(double);
    double tolerance;
    /// Errors are relative to the larger of the result and this times x.
    double share_of_x = 0;
  };
  const std::vector<Function> functions = {
      {{UnaryKind::kExp}, [](double x) { return std::exp(x); }, 2e-7},
      {{UnaryKind::kLog}, [](double x) { return std::log(x); }, 3e-7},
      {{UnaryKind::kSqrt}, [](double x) { return std::sqrt(x); }, 1e-7},
      {{UnaryKind::kTanh}, [](double x) { return std::tanh(x); }, 4e-7},
      {{UnaryKind::kGelu}, [](double x) { return x == -kInf ? 0 : x * std::erfc(-x / M_SQRT2) / 2; }, 3e-7, 1},
      {{UnaryKind::kFakeQuantize, 1}, [](double x) { return std::nearbyint(x); }, 0},
  };
  const std::vector<float> xs = all_sorts_of_floats();
  for (const Device& device : cpu_of_each_instruction_set(1)) {
    const Buffer in = must(Buffer::from(device, {kBatch}, xs));
    const Buffer out = must(Buffer::zeros(device, in.type(), in.batch()));
    for (const Function& function : functions) {
      INFO(Unary(function.function).to_string(), " on ", device.description());
      must(run(Unary(function.function), {in}, out));
      const std::vector<double> found = values_of(must(out.read()));
      for (size_t i = 0; i < xs.size(); ++i) {
        const double exact = function.exact(xs[i]);
        const double scale = std::max(std::abs(exact), function.share_of_x * std::abs(xs[i]));
        const bool close =
            std::abs(found[i] - exact) <= function.tolerance * scale + 1.2e-38;  // Denormals are flushed.
        if (close || found[i] == static_cast<float>(exact) || (std::isnan(exact) && std::isnan(found[i]))) continue;
        FAIL(absl::StrFormat("at %.9g it is %.9g, not %.9g", xs[i], found[i], exact));
      }
    }
  }
}

TEST_CASE("NaN passes through minima and maxima, in every lane") {
  Graph graph;
  const TensorRef x = graph.input("x", {kBatch, 37});
  const std::vector<TensorRef> results = {max(x, {1}),
                                          sum(minimum(x, 1), {1}),
                                          sum(minimum(1, x), {1}),
                                          sum(maximum(x, 1), {1}),
                                          sum(maximum(1, x), {1}),
                                          max(x, {0}),
                                          max(slice(softmax(x), 1, 0, 2), {1})};
  for (const TensorRef& result : results) graph.add_output("y" + std::to_string(graph.outputs().size()), result);
  const Array diagonal = random_floats({37, 37}, 1);
  for (int i = 0; i < 37; ++i) diagonal.values()[i * 37 + i] = kNan;
  for (const Device& device : cpu_of_each_instruction_set(1)) {
    const Arrays found = must(Setup{device}.evaluate(graph, {{"x", diagonal}}));
    REQUIRE(found.size() == results.size());
    for (const auto& [name, values] : found) check_values(values, std::vector<double>(37, kNan));
  }
}

TEST_CASE("nothing is read outside the caller's memory") {
  const auto page = static_cast<size_t>(sysconf(_SC_PAGESIZE));
  auto* const pages = static_cast<std::byte*>(mmap(nullptr, 3 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  REQUIRE(mprotect(pages + page, page, PROT_READ) == 0);
  const std::span<const float> zeros(reinterpret_cast<const float*>(pages + page), page / sizeof(float));
  for (const Device& device : cpu_of_each_instruction_set(1)) {
    for (const int64_t width : {1, 3, 16, 17, 70, 333}) {
      Graph graph;
      const TensorRef x = graph.input("x", {kBatch, width});
      const TensorRef w = graph.parameter("w", {width, 19});
      graph.add_output("softmax", softmax(x));
      graph.add_output("sums", exp(x) + sum(x, {0}) + max(x, {1}, true));
      graph.add_output("slope", gradient(exp(matmul(x, w)), w));
      Program program = Setup{device}.compile(graph);
      for (const std::span<const float> values : {zeros.first(3 * width), zeros.last(3 * width)}) {
        must(program.bind("x", values));
        must(program.run());
        check_values(must(program.read("sums")), std::vector<double>(3 * width, 1));
      }
    }
  }
  munmap(pages, 3 * page);
}

TEST_CASE("the caller's floating-point mode is neither used nor lost") {
  Graph graph;
  graph.add_output("y", fake_quantize(graph.input("x", {kBatch}), 1));
  Program program = on_cpu().compile(graph);
  must(program.bind("x", floats({1}, {0.25})));
  std::fesetround(FE_UPWARD);
  const absl::Status status = program.run();
  const volatile float tiny = 1e-40F;
  const volatile float above_one = 1 + tiny;  // More than 1 only if rounded up, and not flushed.
  std::fesetround(FE_TONEAREST);
  must(status);
  CHECK(above_one > 1);
  check_values(must(program.read("y")), {0}, 0);
}

TEST_CASE("devices open by name") {
  check_error(open_device("gpu"), {"no device \"gpu\"", "cpu, reference"});
  for (const char* name : {"cpu:0", "opencl:", "opencl:-1", "opencl:first", "cuda:99999999999", ""}) {
    check_error(open_device(name), {"no device " + quote(name)});
  }
  check_error(open_device("cpu", {.threads = -1}), {"threads"});
  check_text(must(open_device("cpu", {.threads = 3})).description(), {"3 threads"});
}

}  // namespace
}  // namespace lazuli::testing
