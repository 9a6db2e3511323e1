// The entry points of lazuli-onnx.so.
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

/// With a batch if the model allows, and else with the data's.
Graph import_with(const Model& model, const LoadOptions& options, Defaults defaults) {
  const Diagnostics surveyed = check_support(model);
  const InputShapes shapes(model, options);
  if (surveyed.empty() && !shapes.missing().empty()) ask_for_sizes(shapes.missing(), "");
  const Weights weights(model);
  Diagnostics with_batch = surveyed;
  Graph graph = translate(model, weights, shapes.with_batch(kBatch), defaults, with_batch);
  if (with_batch.empty()) return graph;

  Diagnostics diagnostics = with_batch;
  if (!shapes.batch_symbols().empty()) {
    constexpr int64_t kTrialBatch = 1;  // It tells the faults of the model from those that a fixed batch mends.
    diagnostics = surveyed;
    graph = translate(model, weights, shapes.with_batch(shapes.batch_in_data().value_or(kTrialBatch)), defaults,
                      diagnostics);
    if (diagnostics.empty() && shapes.batch_in_data()) return graph;
    // The data's own size may suit the model where the trial's does not.
    if (surveyed.empty() && !shapes.batch_in_data() && (diagnostics.empty() || options.shapes.empty()))
      ask_for_sizes(shapes.batch_symbols(),
                    ", which cannot be left open:" + (diagnostics.empty() ? with_batch : diagnostics).to_string());
  }
  throw Refusal(absl::UnimplementedError("it cannot be imported:" + diagnostics.to_string()));
}

/// A model may import only if its defaults are known, as when one of them indexes a shape that holds the batch size.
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
