// ONNX's own conformance models, from $LAZULI_ONNX_SUITE or where Debian's libonnx-testdata has them. Each is passed,
// refused or wrong.
#include <cmath>
#include <cstdlib>
#include <list>
#include <set>

#include "lazuli/io/onnx/model.h"
#include "lazuli/tests/onnx/models.h"

namespace lazuli::testing {
namespace {

namespace fs = std::filesystem;

enum class Feeding : uint8_t {
  kIntegersFixed,  ///< Integer inputs become constants, as axes and shapes are in exported models.
  kBatched,        ///< The same, and the first input's first dimension is symbolic.
  kAllFixed,       ///< So the import folds what it can.
  kNothingFixed,
};

struct SuiteCase {
  onnx::ModelProto model;
  Arrays inputs;
  Arrays outputs;
  LoadOptions options;
};

bool is_eligible(const fs::path& folder, const onnx::GraphProto& graph) {
  const auto has_plain_type = [](const onnx::ValueInfoProto& info) {
    using T = onnx::TensorProto;
    return std::set{T::FLOAT, T::INT32, T::INT64, T::BOOL}.contains(T::DataType(info.type().tensor_type().elem_type()));
  };
  const auto is_random = [](const onnx::NodeProto& node) {
    return node.op_type() == "Bernoulli" || node.op_type() == "RandomUniformLike";
  };
  return count_of("training_dropout", folder.filename().string()) == 0 &&
         std::ranges::none_of(graph.node(), is_random) && std::ranges::all_of(graph.input(), has_plain_type) &&
         std::ranges::all_of(graph.output(), has_plain_type);
}

std::optional<SuiteCase> load_case(const fs::path& folder, Feeding feeding) {
  SuiteCase result;
  const std::string bytes = contents_of(folder / "model.onnx");
  REQUIRE(result.model.ParseFromString(bytes));
  onnx::GraphProto& graph = *result.model.mutable_graph();
  if (!is_eligible(folder, graph)) return std::nullopt;
  const onnx_import::Model reader({bytes});
  std::list<onnx::TensorProto> tensors;
  const auto read = [&](const char* kind, int number) -> onnx::TensorProto& {
    REQUIRE(tensors.emplace_back().ParseFromString(
        contents_of(folder / absl::StrFormat("test_data_set_0/%s_%d.pb", kind, number))));
    return tensors.back();
  };
  for (int i = 0; i < graph.output_size(); ++i)
    result.outputs[graph.output(i).name()] = reader.elements(read("output", i));
  int fed = 0;
  for (onnx::ValueInfoProto& input : *graph.mutable_input()) {
    if (reader.initializer(input.name()) != nullptr) continue;
    onnx::TensorProto& tensor = read("input", fed++);
    tensor.set_name(input.name());
    const bool is_float = tensor.data_type() == onnx::TensorProto::FLOAT;
    const bool is_integer = !is_float && tensor.data_type() != onnx::TensorProto::BOOL;
    if (feeding == Feeding::kAllFixed || (is_integer && feeding != Feeding::kNothingFixed)) {
      *graph.add_initializer() = tensor;
      continue;
    }
    if (feeding == Feeding::kBatched && fed == 1 && tensor.dims_size() > 0)
      input.mutable_type()->mutable_tensor_type()->mutable_shape()->mutable_dim(0)->set_dim_param("N");
    result.inputs[input.name()] = converted(reader.elements(tensor), is_float ? DType::kF32 : DType::kI32);
    result.options.shapes[input.name()] = result.inputs[input.name()].shape();
  }
  return result;
}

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
  const char* const chosen = std::getenv("LAZULI_ONNX_SUITE");
  int passes = 0;
  for (const fs::directory_entry& entry :
       fs::directory_iterator(fs::path(chosen ? chosen : "/usr/share/libonnx-testdata/data") / part)) {
    const fs::path& folder = entry.path();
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
