#include "lazuli/tests/fuzz/targets.h"

#include <cstdlib>

#include "lazuli/chess/engine_files.h"
#include "lazuli/graph/graph_data.h"
#include "lazuli/io/arrays/npy.h"
#include "lazuli/io/arrays/safetensors.h"
#include "lazuli/io/graph_listing.h"
#include "lazuli/io/onnx_module.h"
#include "lazuli/tests/chess/games.h"

namespace lazuli::fuzzing {
namespace {

void insist(bool holds, std::string_view property) {
  if (holds) return;
  absl::FPrintF(stderr, "This does not hold: %s\n", property);
  std::abort();
}

/// Large tensors are valid, and only slow.
bool is_small(const Graph& graph) {
  return std::ranges::all_of(GraphData::of(graph).nodes,
                             [](const Node& node) { return node.type.shape.elements() <= 2000; });
}

void compile_and_run(const Graph& graph) {
  static const Device cpu = *open_device("cpu", {.threads = 1});
  const absl::StatusOr<Parameters> parameters = Parameters::create(graph, cpu);
  insist(parameters.ok(), "small parameters can be made");
  Arrays data;
  for (const TensorRef& input : graph.inputs())
    data[input.name()] = *Array::zeros(input.dtype(), input.shape().at_batch(2));
  const auto run = [&](auto& runner, const Program& program, auto step) {
    if (program.memory_use(2).working < 1e6 && runner.bind(data).ok()) step().IgnoreError();
  };
  absl::StatusOr<Program> program = Program::compile(graph, *parameters);
  insist(!absl::IsInternal(program.status()), program.status().ToString());
  if (program.ok()) run(*program, *program, [&] { return program->run(); });
  absl::StatusOr<Trainer> trainer = Trainer::create(graph, *parameters, Sgd{.momentum = 0});
  insist(!absl::IsInternal(trainer.status()), trainer.status().ToString());
  if (trainer.ok()) run(*trainer, trainer->program(), [&] { return trainer->step(); });
}

bool use(const absl::StatusOr<Graph>& graph) {
  if (!graph.ok()) return false;
  const absl::StatusOr<std::string> document = graph_document(*graph);
  insist(document.ok(), "a graph that was read can be written");
  const absl::StatusOr<Graph> again = parse_graph(*document);
  insist(again.ok() && graph_document(*again) == document, "a graph that was written reads back the same");
  insist(!list_graph(*graph).empty() && !to_graphviz(*graph).empty(), "a graph can be listed");
  if (is_small(*graph)) compile_and_run(*graph);
  return true;
}

bool converts(const StoredTensor& tensor) {
  convert(tensor, DType::kI32).IgnoreError();
  const absl::StatusOr<Array> array = convert(tensor, std::nullopt);
  insist(!array.ok() || array->shape() == tensor.shape, "an array has the shape in its file");
  return array.ok();
}

bool run_document(std::string_view bytes) { return !looks_like_onnx(bytes) && use(parse_graph(bytes)); }

bool run_safetensors(std::string_view bytes) {
  const absl::StatusOr<Safetensors> file = parse_safetensors(bytes);
  if (!file.ok()) return false;
  for (const auto& [name, tensor] : file->tensors) converts(tensor);
  use(parse_graph(bytes));
  return true;
}

bool run_npy(std::string_view bytes) {
  const absl::StatusOr<StoredTensor> tensor = parse_npy(bytes);
  return tensor.ok() && converts(*tensor);
}

bool run_positions(std::string_view bytes) {
  if (bytes.empty()) return false;
  const auto positions = testing::positions_in(bytes.substr(1), testing::kAllFormats[bytes[0] & 3]);
  if (!positions.ok()) return false;
  Graph graph;
  insist(chess::set_features(graph, {.king_buckets = std::vector<int64_t>(32, 1), .mirror = true}).ok(),
         "features can be set");
  const absl::StatusOr<Arrays> inputs = chess::encode_positions(*positions, graph);
  insist(inputs.ok(), "positions that were read can be encoded");
  for (const int32_t index : inputs->at("stm").values<int32_t>())
    insist(index >= -1 && index < 2 * 768, "a feature is in range");
  for (const chess::Position& position : *positions) {
    if (position.move == chess::Move()) continue;
    insist(std::ranges::count(chess::legal_moves(position), position.move) == 1, "the move played is legal");
  }
  return true;
}

bool run_onnx(std::string_view bytes) { return use(import_onnx({bytes}, {})); }

}  // namespace

const std::vector<Target>& targets() {
  static const std::vector<Target> all = {{"document", document_seeds, run_document},
                                          {"safetensors", safetensors_seeds, run_safetensors},
                                          {"npy", npy_seeds, run_npy},
                                          {"positions", position_seeds, run_positions},
                                          {"onnx", onnx_seeds, run_onnx}};
  return all;
}

}  // namespace lazuli::fuzzing
