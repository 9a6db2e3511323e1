// Each of ONNX's conformance models is passed, refused or wrong.
#include "lazuli/tests/onnx/suite.h"

#include <cmath>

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

int count_passes(const char* part, Feeding feeding, const Setup& setup = on_cpu()) {
  // Their expected values come from a size that is not whole, against the operator's definition and ONNX Runtime.
  const std::set<std::string> mistaken = {"test_resize_downsample_scales_cubic_align_corners",
                                          "test_resize_downsample_scales_linear_align_corners"};
  int passes = 0;
  for (const std::filesystem::directory_entry& entry : suite_folders(part)) {
    const std::filesystem::path& folder = entry.path();
    INFO(folder.filename().string());
    const std::optional<SuiteCase> one = load_case(folder, feeding);
    if (!one || mistaken.contains(folder.filename())) continue;
    const absl::StatusOr<Graph> graph = parse_graph(one->model.SerializeAsString(), one->options);
    if (absl::IsUnimplemented(graph.status())) continue;
    const Arrays found = must(setup.evaluate(must(graph), one->inputs));
    for (const auto& [name, expected] : one->outputs) CHECK(agrees(found.at(name), expected));
    ++passes;
  }
  MESSAGE(passes, " passed");
  return passes;
}

TEST_CASE("the suite's operators") {
  CHECK(count_passes("node", Feeding::kIntegersFixed) >= 654);
  CHECK(count_passes("node", Feeding::kIntegersFixed, {on_reference().device, false}) >= 654);
}

TEST_CASE("the same with a batch, with only constants, and with none") {
  CHECK(count_passes("node", Feeding::kBatched) >= 654);
  CHECK(count_passes("node", Feeding::kAllFixed) >= 673);
  CHECK(count_passes("node", Feeding::kNothingFixed) >= 596);
}

TEST_CASE("the suite's models from PyTorch, of opset 6") {
  CHECK(count_passes("pytorch-converted", Feeding::kNothingFixed) >= 74);
  CHECK(count_passes("pytorch-operator", Feeding::kNothingFixed) >= 30);
}

}  // namespace
}  // namespace lazuli::testing
