#include "lazuli/tests/support/testing.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <fstream>
#include <sstream>

#include "lazuli/base/random.h"
#include "lazuli/device/tensor/element.h"

namespace lazuli::testing {
namespace {

void report(const Caller& caller, const std::string& message) {
  ADD_FAIL_CHECK_AT(caller.file_name(), static_cast<int>(caller.line()), message);
}

/// Reports what keeps the two from being compared element by element.
bool are_comparable(const Arrays& found, const Arrays& expected, const Caller& caller) {
  const auto listing = [](const Arrays& arrays) {
    std::string text;
    for (const auto& [name, array] : arrays) text += absl::StrFormat("%s: %s; ", name, array.type().to_string());
    return text;
  };
  if (!expected.empty() && listing(found) == listing(expected)) return true;
  report(caller, absl::StrFormat("found the arrays <%s>, and expected <%s>", listing(found), listing(expected)));
  return false;
}

double relative_distance(const Array& found, const Array& expected) {
  constexpr double kSmall = 0.02;
  double squared_distance = 0;
  double squared_size = 0;
  for (int64_t i = 0, count = expected.shape().elements(); i < count; ++i) {
    const double wanted = expected.at(i);
    const double difference = found.at(i) - wanted;
    squared_distance += difference * difference;
    squared_size += wanted * wanted + kSmall * kSmall;
  }
  return squared_distance == 0 ? 0 : std::sqrt(squared_distance / squared_size);
}

}  // namespace

void must(const absl::Status& status, Caller caller) {
  INFO(std::string(caller.file_name()), ":", caller.line(), ": ", status.ToString());
  REQUIRE(status.ok());
}

void check_text(std::string_view text, const std::vector<std::string>& parts, Caller caller) {
  for (const std::string& part : parts) {
    if (part.empty()) report(caller, "every text has the empty part");
    if (text.find(part) == std::string::npos) report(caller, absl::StrFormat("<%s> lacks <%s>", text, part));
  }
}

void check_error(const absl::Status& status, const std::vector<std::string>& parts, Caller caller) {
  if (status.ok()) report(caller, "expected an error");
  check_text(std::string(status.message()), parts, caller);
}

void check_values(const Array& found, const std::vector<double>& expected, double tolerance, Caller caller) {
  const std::vector<double> values = values_of(found);
  if (values.size() != expected.size()) {
    return report(caller, absl::StrFormat("found %d values, expected %d", values.size(), expected.size()));
  }
  for (size_t i = 0; i < values.size(); ++i) {
    const double want = expected[i];
    const bool close = std::isfinite(want) ? std::abs(values[i] - want) <= tolerance * std::max(1.0, std::abs(want))
                                           : values[i] == want || (std::isnan(want) && std::isnan(values[i]));
    if (!close) return report(caller, absl::StrFormat("element %d is %.9g, expected %.9g", i, values[i], want));
  }
}

void check_arrays(const Arrays& found, const Arrays& expected, double tolerance, Caller caller) {
  if (!are_comparable(found, expected, caller)) return;
  for (const auto& entry : expected) {
    INFO("in ", entry.first);
    check_values(found.at(entry.first), values_of(entry.second), tolerance, caller);
  }
}

void check_distances(const Arrays& found, const Arrays& expected, double tolerance, Caller caller) {
  if (!are_comparable(found, expected, caller)) return;
  for (const auto& [name, array] : expected) {
    const double distance = relative_distance(found.at(name), array);
    if (distance <= tolerance) continue;
    report(caller, absl::StrFormat("%s is off by %.3g of its size, which is more than %g", name, distance, tolerance));
  }
}

size_t position_of(std::string_view part, std::string_view text, Caller caller) {
  const size_t position = text.find(part);
  if (position == std::string_view::npos) {
    must(absl::NotFoundError(absl::StrFormat("<%s> lacks <%s>", text, part)), caller);
  }
  return position;
}

int count_of(std::string_view part, std::string_view text) {
  int count = 0;
  for (size_t at = text.find(part); at != std::string_view::npos; at = text.find(part, at + 1)) ++count;
  return count;
}

Array floats(const Shape& shape, const std::vector<float>& values) { return must(Array::from(shape, values)); }
Array ints(const Shape& shape, const std::vector<int32_t>& values) { return must(Array::from(shape, values)); }
Array array_of(DType dtype, const Shape& shape, const std::vector<Exact>& values) {
  Array array = must(Array::zeros(dtype, shape));
  REQUIRE(std::ssize(values) == shape.elements());
  for (int64_t i = 0; i < shape.elements(); ++i) write_element(array.bytes().data(), dtype, i, values[i]);
  return array;
}

std::vector<Exact> exact_values_of(const Array& array) {
  std::vector<Exact> values(array.shape().elements());
  for (int64_t i = 0; i < std::ssize(values); ++i) values[i] = read_element(array.bytes().data(), array.dtype(), i);
  return values;
}

Array filled(const Shape& shape, float value) { return floats(shape, std::vector<float>(shape.elements(), value)); }

Array random_floats(const Shape& shape, uint64_t seed, double low, double high) {
  Random random(seed, "floats");
  const Array array = must(Array::zeros(DType::kF32, shape));
  for (float& value : array.values()) value = static_cast<float>(low + (high - low) * random.uniform());
  return array;
}

Array random_indices(const Shape& shape, uint64_t seed, int64_t limit) {
  Random random(seed, "indices");
  const Array array = must(Array::zeros(DType::kI32, shape));
  for (int32_t& index : array.values<int32_t>())
    index = random.below(5) == 0 ? -1 : static_cast<int32_t>(random.below(limit));
  return array;
}

Array converted(const Array& array, DType dtype) {
  const Array result = must(Array::zeros(dtype, array.shape()));
  for (int64_t i = 0; i < array.shape().elements(); ++i) result.set(i, array.at(i));
  return result;
}

std::vector<double> values_of(const Array& array) {
  std::vector<double> values(array.shape().elements());
  for (int64_t i = 0; i < std::ssize(values); ++i) values[i] = array.at(i);
  return values;
}

bool same_bits(const Arrays& a, const Arrays& b) {
  REQUIRE(a.size() + b.size() > 0);
  return std::ranges::equal(a, b, [](const auto& left, const auto& right) {
    return left.first == right.first && left.second.type() == right.second.type() &&
           std::ranges::equal(left.second.bytes(), right.second.bytes());
  });
}

Program Setup::compile(const Graph& graph) const {
  return must(Program::compile(graph, device, {.optimize = optimize}));
}

absl::StatusOr<Arrays> Setup::evaluate(const Graph& graph, const Arrays& data) const {
  LZ_ASSIGN_OR_RETURN(const Parameters parameters, Parameters::create(graph, device));
  LZ_ASSIGN_OR_RETURN(Evaluator evaluator,
                      Evaluator::create(graph, parameters, {.gradients = graph.loss().valid(), .optimize = optimize}));
  return evaluator.run(data);
}

Setup on_cpu() { return {must(open_device("cpu", {.threads = 2}))}; }
Setup on_reference() { return {must(open_device("reference"))}; }

std::optional<Setup> on_chosen_device() {
  const char* const name = std::getenv("LAZULI_TEST_DEVICE");
  if (name == nullptr) return std::nullopt;
  if (const char* const plugin = std::getenv("LAZULI_TEST_PLUGIN")) must(load_plugin(plugin));
  return Setup{must(open_device(name))};
}

Setup on_any() { return on_chosen_device().value_or(on_cpu()); }

void for_each_setup(const std::function<void(const Setup&)>& test) {
  const std::optional<Setup> chosen = on_chosen_device();
  for (const Setup& setup : chosen ? std::vector{*chosen} : std::vector{on_reference(), on_cpu()}) {
    for (const bool optimize : {true, false}) {
      if (!optimize && std::getenv("LAZULI_TEST_ONLY_OPTIMIZED") != nullptr) continue;
      INFO("on ", setup.device.name(), std::string(optimize ? "" : " at -O0"));
      test({setup.device, optimize});
    }
  }
}

void check_conforms(const Device& device, const char* cases) {
  int count = 0;
  check_conformance(device, cases, [&](const std::string& name, const absl::Status& outcome) {
    INFO(name);
    must(outcome);
    ++count;
  });
  CHECK(count > 0);
}

Folder::Folder() {
  std::string pattern = std::filesystem::temp_directory_path() / "lazuli-test-XXXXXX";
  REQUIRE(mkdtemp(pattern.data()) != nullptr);
  path_ = pattern;
}

Folder::~Folder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

std::filesystem::path Folder::write(const std::string& name, std::string_view contents) const {
  std::filesystem::create_directories((path_ / name).parent_path());
  std::ofstream(path_ / name, std::ios::binary) << contents;
  return path_ / name;
}

std::vector<std::string> files_in(const Folder& folder) {
  std::vector<std::string> names;
  for (const auto& entry : std::filesystem::directory_iterator(folder.path())) names.push_back(entry.path().filename());
  std::ranges::sort(names);
  return names;
}

std::string contents_of(const std::filesystem::path& path) {
  const std::ifstream file(path, std::ios::binary);
  if (!file) must(absl::NotFoundError("cannot read " + path.string()));
  std::ostringstream contents;
  contents << file.rdbuf();
  return contents.str();
}

Graph small_classifier(int64_t inputs, int64_t hidden, int64_t classes) {
  Graph graph;
  const TensorRef x = graph.input("x", {kBatch, inputs});
  const TensorRef label = graph.input("label", {kBatch}, DType::kI32);
  const TensorRef logits = affine("out", tanh(affine("hidden", x, hidden)), classes);
  graph.add_output("logits", logits);
  graph.set_loss(graph.name("loss", softmax_cross_entropy(logits, label)));
  return graph;
}

Arrays classifier_data(int64_t samples, int64_t inputs, int64_t classes, uint64_t seed) {
  const Array x = random_floats({samples, inputs}, seed);
  std::vector<int32_t> labels;
  for (int64_t sample = 0; sample < samples; ++sample) {
    const std::span<const float> row = x.values().subspan(sample * inputs, classes);
    labels.push_back(static_cast<int32_t>(std::ranges::max_element(row) - row.begin()));
  }
  return {{"x", x}, {"label", ints({samples}, labels)}};
}

}  // namespace lazuli::testing
