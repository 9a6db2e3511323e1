// Each of ONNX's conformance models has to give its expected outputs, or be refused as unimplemented. Those that pass
// have to be exactly those in suite_passes.txt.
#include "lazuli/tests/onnx/suite.h"

#include <absl/strings/str_split.h>

#include <cmath>
#include <map>

namespace lazuli::testing {
namespace {

/// With the suite's own tolerance.
bool agrees(const Array& found, const Array& expected) {
  bool is_close = found.shape() == expected.shape();
  for (int64_t i = 0; is_close && i < found.shape().elements(); ++i) {
    const double a = found.at(i);
    const double b = expected.at(i);
    is_close =
        std::isfinite(b) ? std::abs(a - b) <= 1e-5 + 1e-3 * std::abs(b) : a == b || (std::isnan(a) && std::isnan(b));
  }
  return is_close;
}

std::set<std::string> models_that_pass(const char* part, Feeding feeding, const Setup& setup) {
  // Their expected values come from a size that is not whole, against the operator's definition and ONNX Runtime.
  const std::set<std::string> mistaken = {"test_resize_downsample_scales_cubic_align_corners",
                                          "test_resize_downsample_scales_linear_align_corners"};
  std::set<std::string> passed;
  for (const std::filesystem::directory_entry& entry : suite_folders(part)) {
    const std::filesystem::path& folder = entry.path();
    INFO(folder.filename().string());
    const std::optional<SuiteCase> one = load_case(folder, feeding);
    if (!one || mistaken.contains(folder.filename())) continue;
    const absl::StatusOr<Graph> graph = parse_graph(one->model.SerializeAsString(), one->options);
    if (absl::IsUnimplemented(graph.status())) continue;
    const Arrays found = must(setup.evaluate(must(graph), one->inputs));
    REQUIRE(!one->outputs.empty());
    for (const auto& [name, expected] : one->outputs) CHECK(agrees(found.at(name), expected));
    passed.insert(folder.filename());
  }
  return passed;
}

std::set<std::string> listed_models(const std::string& part, Feeding feeding) {
  const std::map<Feeding, std::string> words = {{Feeding::kIntegersFixed, "integers_fixed"},
                                                {Feeding::kBatched, "batched"},
                                                {Feeding::kAllFixed, "all_fixed"},
                                                {Feeding::kNothingFixed, "nothing_fixed"}};
  const std::string list = contents_of(LAZULI_SOURCE_FOLDER "/tests/onnx/suite_passes.txt");
  std::set<std::string> listed;
  for (const absl::string_view line : absl::StrSplit(list, '\n', absl::SkipEmpty())) {
    const std::vector<std::string> fields = absl::StrSplit(line, ' ');
    const bool has_feeding = fields.size() == 1 || std::ranges::count(fields, words.at(feeding)) > 0;
    if (fields[0].starts_with(part + "/") && has_feeding) listed.insert(fields[0].substr(part.size() + 1));
  }
  return listed;
}

void check_passes(const char* part, Feeding feeding, const Setup& setup = on_cpu()) {
  std::set<std::string> passed = models_that_pass(part, feeding, setup);
  MESSAGE(passed.size(), " passed");
  REQUIRE(!passed.empty());
  if (std::getenv("LAZULI_ONNX_SUITE") != nullptr) return;  // Another release has other models.

  for (const std::string& name : listed_models(part, feeding)) {
    CHECK_MESSAGE(passed.erase(name) == 1, name, " is listed, but is missing or refused");
  }
  CHECK_MESSAGE(passed.empty(), "these pass, and belong in suite_passes.txt: ", quoted_list(passed));
}

TEST_CASE("the suite's operators") {
  check_passes("node", Feeding::kIntegersFixed);
  check_passes("node", Feeding::kIntegersFixed, {on_reference().device, false});
}

TEST_CASE("the same with a batch, with only constants, and with none") {
  check_passes("node", Feeding::kBatched);
  check_passes("node", Feeding::kAllFixed);
  check_passes("node", Feeding::kNothingFixed);
}

TEST_CASE("the suite's models from PyTorch, of opset 6") {
  check_passes("pytorch-converted", Feeding::kNothingFixed);
  check_passes("pytorch-operator", Feeding::kNothingFixed);
}

}  // namespace
}  // namespace lazuli::testing
