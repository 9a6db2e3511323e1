#include "lazuli/tests/fuzz/targets.h"

#include <cstdlib>

#include "lazuli/chess/formats/readers.h"
#include "lazuli/graph/graph_data.h"
#include "lazuli/io/arrays/npy.h"
#include "lazuli/io/arrays/safetensors.h"
#include "lazuli/io/graph_listing.h"
#include "lazuli/io/onnx_module.h"
#include "lazuli/io/tables/table_reader.h"
#include "lazuli/recipe/recipe_file.h"
#include "lazuli/tests/chess/games.h"

namespace lazuli::fuzzing {
namespace {

void insist(bool holds, std::string_view property) {
  if (holds) return;
  absl::FPrintF(stderr, "This does not hold: %s\n", property);
  std::abort();
}

Shape at_size_2(const Shape& shape) {
  return shape.substituted([](Dim) { return 2; });
}

/// Large tensors are valid, and only slow.
bool is_small(const Graph& graph) {
  return std::ranges::all_of(GraphData::of(graph).nodes,
                             [](const Node& node) { return !is_less(4000, at_size_2(node.type.shape).count()); });
}

void compile_and_run(const Graph& graph) {
  static const Device cpu = *open_device("cpu", {.threads = 1});
  const absl::StatusOr<Parameters> parameters = Parameters::create(graph, cpu);
  insist(parameters.ok(), "small parameters can be made");
  Arrays data;
  for (const TensorRef& input : graph.inputs()) {
    // The other sizes of a tensor without elements may be too large.
    const absl::StatusOr<Array> values = Array::zeros(input.dtype(), at_size_2(input.shape()));
    if (!values.ok()) return;
    data[input.name()] = *values;
  }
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

/// Returns false, as a target does for what it refuses.
bool shows_no_raw_bytes(const absl::Status& refusal) {
  const std::string message(refusal.message());
  insist(without_raw_bytes(message) == message, "an error shows no raw bytes");
  return false;
}

bool run_table(std::string_view bytes) {
  const std::vector<NamedType> inputs = {{"x", {DType::kF32, {kBatch, Dim("width")}}},
                                         {"label", {DType::kI32, {kBatch}}}};
  const absl::StatusOr<Arrays> arrays = parse_table(bytes, inputs, {}, {{{"x", {"a", "b*"}}}});
  if (!arrays.ok()) return shows_no_raw_bytes(arrays.status());
  insist(arrays->at("x").shape()[0] == arrays->at("label").shape()[0], "each input has every row");
  insist(arrays->at("x").shape()[1] >= 2, "an input has all of its columns");
  return true;
}

bool run_positions(std::string_view bytes) {
  if (bytes.empty()) return false;
  const size_t choice = bytes[0] & 7;
  const auto format = choice < testing::kAllFormats.size() ? std::optional(testing::kAllFormats[choice]) : std::nullopt;
  const auto positions = testing::positions_in(bytes.substr(1), format);
  if (!positions.ok()) return shows_no_raw_bytes(positions.status());
  insist(testing::positions_in(bytes.substr(1), format, {.rules = chess::FilterRules::stockfish()}).ok(),
         "they can be filtered");

  Graph graph;
  graph.input("stm_threats", {kBatch, 800}, DType::kI32);
  insist(chess::set_features(graph, {.king_buckets = std::vector<int64_t>(32, 1),
                                     .mirror = true,
                                     .threat_set = "stockfish+threats+pawn_pairs"})
             .ok(),
         "features can be set");
  const absl::StatusOr<Arrays> inputs = chess::encode_positions(*positions, graph);
  insist(inputs.ok(), "positions that were read can be encoded");
  for (const int32_t index : inputs->at("stm").values<int32_t>())
    insist(index >= -1 && index < 2 * 768, "a feature is in range");
  for (const int32_t index : inputs->at("ntm_threats").values<int32_t>())
    insist(index >= -1 && index < 22528 + 59808 + 4560, "a threat is in range");

  for (const chess::Position& position : *positions) {
    std::string record;
    chess::append_bulletformat(position, record);
    insist(chess::count_valid_bulletformat(record) == 1, "a position that was read can be converted");
    if (position.move == chess::Move()) continue;
    insist(std::ranges::count(chess::legal_moves(position), position.move) == 1, "the move played is legal");
  }
  return true;
}

bool run_recipe_file(std::string_view bytes) {
  const absl::StatusOr<Recipe> recipe = parse_recipe(bytes, "no such folder");
  if (!recipe.ok()) return shows_no_raw_bytes(recipe.status());
  insist(!recipe->stages.empty(), "a recipe has a stage");
  return true;
}

bool run_nnue(std::string_view bytes) {
  const absl::StatusOr<chess::ImportedNet> net = chess::parse_nnue(bytes, kTinyStockfish);
  insist(net.ok() || net.status().message().substr(0, 7) == "offset ", "a refusal names the offset");
  if (!net.ok()) return shows_no_raw_bytes(net.status());
  const absl::StatusOr<chess::ImportedNet> again =
      chess::parse_nnue(tiny_nnue_file(net->graph, net->weights), kTinyStockfish);
  const auto bytes_of = [](const auto& named) {
    return std::vector(named.second.bytes().begin(), named.second.bytes().end());
  };
  insist(again.ok() && std::ranges::equal(again->weights, net->weights, {}, bytes_of, bytes_of),
         "a network that was read is written with the same weights");
  return true;
}

bool run_onnx(std::string_view bytes) { return use(import_onnx({bytes}, {})); }

}  // namespace

std::string tiny_nnue_file(const Graph& graph, const Arrays& weights) {
  static const Device cpu = *open_device("cpu", {.threads = 1});
  const Parameters parameters = *Parameters::create(graph, cpu);
  insist(parameters.set_all(weights).ok(), "the weights fit their graph");
  const absl::StatusOr<chess::Export> exported = chess::export_network(graph, parameters, export_layout(graph).tensors);
  insist(exported.ok(), exported.status().ToString());
  const auto version = graph.find("l0t").valid() ? chess::StockfishVersion::kNewest : chess::StockfishVersion::k15;
  return chess::nnue_bytes(version, graph, *exported, kTinyStockfish);
}

const std::vector<Target>& targets() {
  static const std::vector<Target> all = {{"document", document_seeds, run_document},
                                          {"safetensors", safetensors_seeds, run_safetensors},
                                          {"npy", npy_seeds, run_npy},
                                          {"table", table_seeds, run_table},
                                          {"positions", position_seeds, run_positions},
                                          {"recipe", recipe_seeds, run_recipe_file},
                                          {"nnue", nnue_seeds, run_nnue},
                                          {"onnx", onnx_seeds, run_onnx}};
  return all;
}

}  // namespace lazuli::fuzzing
