// ONNX's own conformance models, from $LAZULI_ONNX_SUITE or where Debian's libonnx-testdata has them.
#pragma once

#include <cstdlib>
#include <list>
#include <set>

#include "lazuli/io/onnx/model/model.h"
#include "lazuli/tests/support/testing.h"

namespace lazuli::testing {

inline std::filesystem::directory_iterator suite_folders(const char* part) {
  const char* const chosen = std::getenv("LAZULI_ONNX_SUITE");
  return std::filesystem::directory_iterator(
      std::filesystem::path(chosen ? chosen : "/usr/share/libonnx-testdata/data") / part);
}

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

inline bool is_eligible(const std::filesystem::path& folder, const onnx::GraphProto& graph) {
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

inline std::optional<SuiteCase> load_case(const std::filesystem::path& folder, Feeding feeding) {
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

}  // namespace lazuli::testing
