// The entry points of lazuli-onnx.so, and the order of an import:
//
//   1. Model parses the file, and undoes the exporter's merging of equal parameters.
//   2. check_support finds unsupported operators, attributes and types.
//   3. InputShapes turns the inputs' symbolic dimensions into free or fixed ones, and finds the batch.
//   4. Weights decides which stored tensors are trainable, and what they are called.
//   5. translate builds the Graph, one node at a time, with the table in operators/.
//
// The result goes back to the library as a graph document and arrays, so it passes the same checks as any file.
#include <google/protobuf/stubs/logging.h>

#include <algorithm>
#include <new>

#include "lazuli/base/text.h"
#include "lazuli/graph/free_dimensions.h"
#include "lazuli/graph/graph_data.h"
#include "lazuli/io/onnx/input_shapes.h"
#include "lazuli/io/onnx/translator.h"
#include "lazuli/io/onnx/write_back.h"

namespace lazuli::onnx_import {
namespace {

bool mixes_samples(const Graph& graph) {
  const GraphData& data = GraphData::of(graph);
  const std::vector<bool> needed = data.ancestors(data.outputs);
  for (int index = 0; index < data.size(); ++index) {
    if (needed[index] && needs_batch_size(data.nodes[index])) return true;
  }
  return false;
}

/// Translates the model with as many free dimensions as it can take. The others get the sizes of the data.
Graph import_with(const Model& model, const LoadOptions& options, Defaults defaults) {
  const Diagnostics unsupported = check_support(model);
  const InputShapes shapes(model, options);
  const Weights weights(model);

  Diagnostics errors;
  std::optional<std::map<std::string, Shape>> tried;
  const auto attempt = [&](Freedom freedom) -> std::optional<Graph> {
    if (std::exchange(tried, shapes.with(freedom)) == shapes.with(freedom)) return std::nullopt;
    errors = unsupported;
    Graph graph = translate(model, weights, shapes.with(freedom), defaults, errors);
    return errors.empty() ? std::optional(graph) : std::nullopt;
  };

  if (options.shapes.empty() || options.shapes_are_examples) {
    // If the first axes of two inputs meet in any way but sample by sample, they need not have the same size.
    const std::optional<Graph> graph = attempt(Freedom::kAll);
    if (graph && shapes.has_several_batch_symbols() && mixes_samples(*graph))
      return attempt(Freedom::kAllApart).value_or(*graph);
    if (graph) return *graph;
  }
  for (const Freedom freedom : {Freedom::kBatch, Freedom::kNone}) {
    if (const std::optional<Graph> graph = attempt(freedom)) return *graph;
  }

  const std::vector<std::string> free = shapes.without_size();
  const auto fails_alike_with_sizes = [&] {
    LoadOptions sized = options;
    for (const std::string& symbol : free) sized.dims[symbol] = 1;
    Diagnostics other_errors;
    translate(model, weights, InputShapes(model, sized).with(Freedom::kNone), defaults, other_errors);
    return other_errors.to_string() == errors.to_string();
  };
  if (!unsupported.empty() || free.empty() || fails_alike_with_sizes())
    throw Refusal(absl::UnimplementedError("it cannot be imported: " + errors.summary()));
  throw Refusal(error(absl::StatusCode::kFailedPrecondition, "it cannot be imported without a size for %s%s:%s",
                      free.size() > 1 ? "some of " : "", quoted_list(free), errors.to_string()));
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

extern "C" [[gnu::visibility("default")]] const lazuli::OnnxModule lazuli_onnx_4 = {
    lazuli::onnx_import::translate_model, lazuli::onnx_import::write_model, lazuli::onnx_import::list_external_files};
