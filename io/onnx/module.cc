// The entry points of lazuli-onnx.so, and the order of an import:
//
//   1. Model parses the file, and undoes the exporter's merging of equal parameters.
//   2. check_support finds unsupported operators, attributes and types.
//   3. InputShapes gives the inputs' symbolic dimensions their sizes, and finds the batch.
//   4. Weights decides which stored tensors are trainable, and what they are called.
//   5. translate builds the Graph, one node at a time, with the table in operators/.
//
// The result goes back to the library as a graph document and arrays, so it passes the same checks as any file.
#include <google/protobuf/stubs/logging.h>

#include <algorithm>
#include <new>

#include "lazuli/base/text.h"
#include "lazuli/graph/graph_data.h"
#include "lazuli/io/onnx/input_shapes.h"
#include "lazuli/io/onnx/translator.h"
#include "lazuli/io/onnx/write_back.h"

namespace lazuli::onnx_import {
namespace {

[[noreturn]] void ask_for_sizes(const std::vector<std::string>& symbols, const std::string& reason) {
  throw Refusal(error(absl::StatusCode::kFailedPrecondition, "it needs a size for %s%s", quoted_list(symbols), reason));
}

[[noreturn]] void refuse_model(const Diagnostics& errors) {
  throw Refusal(absl::UnimplementedError("it cannot be imported:" + errors.to_string()));
}

/// Translates the model with a variable batch. If a node cannot take that, it tries again with the data's batch size.
Graph import_with(const Model& model, const LoadOptions& options, Defaults defaults) {
  const Diagnostics unsupported = check_support(model);
  const InputShapes shapes(model, options);
  if (unsupported.empty() && !shapes.missing().empty()) ask_for_sizes(shapes.missing(), "");
  const Weights weights(model);

  Diagnostics variable_errors = unsupported;
  Graph graph = translate(model, weights, shapes.with_batch(kBatch), defaults, variable_errors);
  if (variable_errors.empty()) return graph;
  if (shapes.batch_symbols().empty()) refuse_model(variable_errors);

  // Without data, a trial with one sample shows whether a fixed batch would help.
  Diagnostics fixed_errors = unsupported;
  const std::optional<int64_t> batch = shapes.batch_in_data();
  graph = translate(model, weights, shapes.with_batch(batch.value_or(1)), defaults, fixed_errors);
  if (fixed_errors.empty() && batch) return graph;

  // Even if the trial has failed, a caller that has given no data yet may have data whose size suits the model.
  const bool size_may_help = fixed_errors.empty() || options.shapes.empty();
  if (unsupported.empty() && !batch && size_may_help) {
    const Diagnostics& errors = fixed_errors.empty() ? variable_errors : fixed_errors;
    ask_for_sizes(shapes.batch_symbols(), ", which cannot be left open:" + errors.to_string());
  }
  refuse_model(fixed_errors);
}

/// Prefers to keep optional inputs feedable. But some models import only if their defaults are folded, for example when
/// a default indexes a shape that holds the batch size.
Graph import_graph(const Model& model, const LoadOptions& options) {
  const auto has_default = [&](const onnx::ValueInfoProto& input) {
    return model.initializer(input.name()) != nullptr;
  };
  try {
    return import_with(model, options, Defaults::kFeedable);
  } catch (const Refusal&) {
    if (std::ranges::none_of(model.graph().input(), has_default)) throw;
    return import_with(model, options, Defaults::kFolded);
  }
}

/// Turns the exceptions of `work` into an error reply, since they must not leave the module.
OnnxReply guarded(absl::FunctionRef<OnnxReply()> work) {
  const google::protobuf::LogSilencer quiet;
  try {
    return work();
  } catch (const Refusal& refusal) {
    return {static_cast<int>(refusal.code), refusal.what()};
  } catch (const std::bad_alloc&) {
    return {static_cast<int>(absl::StatusCode::kResourceExhausted), "out of memory"};
  }
}

OnnxReply translate_model(const OnnxSource& source, const LoadOptions& options) {
  return guarded([&] {
    const Graph graph = import_graph(Model(source), options);
    OnnxReply reply = {.text = require(graph_document(graph))};
    for (const Node& node : GraphData::of(graph).nodes) {
      if (node.kind == NodeKind::kParameter) reply.arrays[node.name] = *node.initial_values;
    }
    return reply;
  });
}

OnnxReply write_model(const OnnxSource& source, const Arrays& weights) {
  return guarded([&] {
    Model model(source);
    OnnxReply reply = {.arrays = write_back(model, weights)};
    if (model.proto().ByteSizeLong() > INT32_MAX) refuse("with its weights it has over 2 GiB, the limit of one file");
    reply.text = model.proto().SerializeAsString();
    return reply;
  });
}

OnnxReply list_external_files(const OnnxSource& source) {
  return guarded([&] {
    OnnxReply reply;
    for (const std::filesystem::path& file : Model(source).external_files()) reply.text += file.string() + '\0';
    return reply;
  });
}

}  // namespace
}  // namespace lazuli::onnx_import

extern "C" [[gnu::visibility("default")]] const lazuli::OnnxModule lazuli_onnx_2 = {
    lazuli::onnx_import::translate_model, lazuli::onnx_import::write_model, lazuli::onnx_import::list_external_files};
