// Small models, written in ONNX's own text syntax.
#pragma once

#include <onnx/defs/parser.h>

#include <string>
#include <vector>

#include "lazuli/tests/support/testing.h"

namespace lazuli::testing {

/// `graph` is as in "(float[N] x) => (float[N] y) <float[1] w = {2}> { y = Mul(x, w) }".
inline onnx::ModelProto onnx_model(const std::string& graph, int opset = 18) {
  const std::string text = absl::StrFormat(R"(<ir_version: 8, opset_import: ["" : %d]> g %s)", opset, graph);
  onnx::ModelProto model;
  const onnx::Common::Status parsed = onnx::OnnxParser::Parse(model, text.c_str());
  must(parsed.IsOK() ? absl::OkStatus() : absl::InvalidArgumentError(parsed.ErrorMessage()));
  return model;
}

inline absl::StatusOr<Graph> imported(const std::string& graph, const LoadOptions& options = {}, int opset = 18) {
  return parse_graph(onnx_model(graph, opset).SerializeAsString(), options);
}

/// The output "y".
inline Array result_of(const absl::StatusOr<Graph>& graph, const Arrays& data, Caller caller = Caller::current()) {
  return must(on_cpu().evaluate(must(graph, caller), data), caller).at("y");
}

inline std::vector<std::string> trainable_names(const Graph& graph) {
  std::vector<std::string> names;
  for (const TensorRef& parameter : graph.parameters()) {
    if (parameter.trainable()) names.push_back(parameter.name());
  }
  std::ranges::sort(names);
  return names;
}

/// y = x·w + b, with w = [1, 2] and b = 3.
inline constexpr const char* kLinearModel =
    "(float[N, 2] x) => (float[N, 1] y) <float[2, 1] w = {1, 2}, float[1] b = {3}> { h = MatMul(x, w) y = Add(h, b) }";

}  // namespace lazuli::testing
