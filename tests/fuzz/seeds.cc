#include <algorithm>

#include "lazuli/graph/graph_data.h"
#include "lazuli/graph/loop.h"
#include "lazuli/io/arrays/safetensors.h"
#include "lazuli/ops/control/sizes.h"
#include "lazuli/ops/registry.h"
#include "lazuli/tests/chess/games.h"
#include "lazuli/tests/fuzz/targets.h"
#include "lazuli/tests/onnx/suite.h"
#include "lazuli/tests/support/data_bytes.h"
#include "lazuli/tests/support/every_operation.h"

namespace lazuli::fuzzing {

using testing::must;

/// Loops, branches and sizes from data take several nodes.
std::string document_with_control() {
  Graph graph;
  const TensorRef x = graph.input("x", {3});
  const TensorRef memory = graph.input("memory", {Dim("past")});
  graph.set_state(memory, concat({memory, compress(x, x > 0, 0)}, 0));
  const auto step = [](const ScanStep& now) -> StepResults {
    return {{now.state[0] * now.elements[0]}, {now.state[0]}, now.elements[0] > 0};
  };
  const ScanResults results = scan({graph.parameter("w", {}, Init::constant(1))}, {x}, step);
  graph.add_output("y",
                   cond(results.state[0] > 0, [&] { return results.outputs; }, [&] { return Tensors{memory}; })[0]);
  graph.set_loss(graph.find("y"));
  return must(graph_document(graph));
}

/// Each node of the graph of everything, alone. Its inputs are scaled by a parameter, so that they need gradients.
std::vector<std::string> document_seeds() {
  const Graph everything = testing::graph_of_everything();
  const GraphData& whole = GraphData::of(everything);
  std::set<std::string> documents = {document_with_control()};
  const auto needs_measured_size = [&](const Node& node) {
    const auto is_measured = [&](int input) { return !whole.nodes[input].type.shape.at_batch(1).is_fixed(); };
    return !node.type.shape.at_batch(1).is_fixed() || std::ranges::any_of(node.inputs, is_measured);
  };
  for (const Node& node : whole.nodes) {
    const bool is_part_of_loop = is_a<Carry, StepSlice, LoopEnd>(node) || is_loop_result(node);
    if (node.operation == nullptr || is_part_of_loop || is_a<LoopBegin, Choice>(node) || needs_measured_size(node))
      continue;
    Graph graph;
    std::vector<Arg> inputs;
    for (const int index : node.inputs) {
      const auto& [dtype, shape] = whole.nodes[index].type;
      const std::string name(1, static_cast<char>('a' + inputs.size()));
      TensorRef input = is_float(dtype) && !shape.batched() ? graph.parameter(name, shape, Init::constant(1), dtype)
                                                            : graph.input(name, shape, dtype);
      if (is_float(dtype) && whole.nodes[index].kind == NodeKind::kParameter && !whole.nodes[index].trainable)
        graph.freeze(input);
      if (is_float(dtype) && shape.batched())
        input = graph.name(name + "s", input * graph.parameter(name + "w", {}, {}, dtype));
      inputs.emplace_back(input);
    }
    if (kind_name(node) == "broadcast_to" || kind_name(node) == "zeros") graph.input("sizes", {kBatch});
    graph.add_output("y", must(add_operation(graph, kind_name(node), inputs, node.operation->attributes)));
    if (is_float(node.type.dtype)) graph.set_loss(graph.find("y"));
    documents.insert(must(graph_document(graph)));
  }
  return {documents.begin(), documents.end()};
}

std::vector<std::string> safetensors_seeds() {
  const Graph graph = testing::small_classifier(2, 2, 2);
  std::string whole = must(serialize_graph(graph, must(Parameters::create(graph, testing::on_reference().device))));
  std::vector<std::string> seeds = {whole};
  seeds.push_back(whole.replace(testing::position_of("lazuli.checksum", whole), 1, "_"));
  for (const auto& [type, count] :
       std::map<std::string, int>{{"F64", 1}, {"F16", 4}, {"BF16", 4}, {"I32", 2}, {"U8", 8}, {"BOOL", 8}}) {
    seeds.push_back(testing::safetensors(
        absl::StrFormat(R"({"x":{"dtype":"%s","shape":[1,%d],"data_offsets":[0,8]},"__metadata__":{"a":"b"}})", type,
                        count),
        "12345678"));
  }
  return seeds;
}

std::vector<std::string> npy_seeds() {
  using testing::npy;
  const std::string data(24, 1);
  return {npy("'<f4'", "(2, 3)", data),
          npy("'>f8'", "(3, 1)", data, "True", 2),
          npy("'<i2'", "(2, 2, 3)", data, "True", 3),
          npy("'|b1'", "(24L,)", data),
          npy("'<f2'", "()", "12"),
          npy("'<u8'", "(0, 3)", "")};
}

std::vector<std::string> table_seeds() {
  const std::string semicolons =
      "Title\r\n\"a\";b1;note;label\r\n1.234,5;-2e3;\"a;\n\"\"b\";TRUE\r\n0,5;inf;;7\r\n;;;\r\n";
  std::string utf16 = "\xFF\xFE";
  for (const char letter : semicolons) utf16 += {letter == ';' ? '\t' : letter, '\0'};
  return {semicolons, utf16, "\xEF\xBB\xBFlabel[0],b1,b2,a\n3,1.5,\"1,000.5\",4\n\n-1,+2,.5,nan"};
}

std::vector<std::string> position_seeds() {
  std::vector<std::string> seeds;
  for (const chess::Format format : testing::kAllFormats) {
    std::string games = testing::games_in(format);
    if (format == chess::Format::kText) games.resize(games.find('\n', 600));
    if (format == chess::Format::kBulletformat) games.resize(128);
    if (format == chess::Format::kPlain) games.resize(games.find("\ne\n", 600) + 3);
    seeds.push_back(static_cast<char>(format) + games);
    seeds.push_back(static_cast<char>(testing::kAllFormats.size()) + games);
  }

  const std::string fen = "r3k3/8/8/8/8/8/1P6/1K6 b q - 0 1";
  const std::string table = "Title\n\"fen\";note;score;result\r\n" + fen + ";\"a;b\";#-3;0,5\r\n";
  std::string utf16 = "\xFF\xFE";
  for (const char letter : table) utf16 += {letter, '\0'};
  std::vector<std::string> texts = {table, utf16, fen + " ce 35; c9 \"1-0\"; # note\n", fen + " [1.0] M2\n"};

  const testing::Folder folder;
  const std::string file = folder.write("table", table);
  for (const char* program : {"gzip -n", "xz -0", "zstd -q"}) {
    if (std::system(absl::StrFormat("%s <'%s' >'%s.out'", program, file, file).c_str()) != 0) std::abort();
    texts.push_back(testing::contents_of(file + ".out"));
  }
  for (const std::string& text : texts) seeds.push_back(static_cast<char>(testing::kAllFormats.size()) + text);
  return seeds;
}

std::vector<std::string> recipe_seeds() {
  std::vector<std::string> seeds = {
      "clamp = {a = 1, 'b*'.c = 2}\nfreeze = ['x']\nschedule = 'step'\ndecay-steps = 3\n"};
  for (const std::string name : {"standard", "threats", "stockfish"})
    seeds.push_back(testing::contents_of(LAZULI_SOURCE_FOLDER "/examples/chess/" + name + ".toml"));
  return seeds;
}

std::vector<std::string> nnue_seeds() {
  return {tiny_nnue_file(must(chess::stockfish_graph(chess::StockfishVersion::k15, kTinyStockfish)), {}),
          tiny_nnue_file(must(chess::stockfish_graph(chess::StockfishVersion::kNewest, kTinyStockfish)), {})};
}

std::vector<std::string> onnx_seeds() {
  std::vector<std::string> seeds;
  for (const std::filesystem::directory_entry& entry : testing::suite_folders("node")) {
    const std::filesystem::path& folder = entry.path();
    for (const testing::Feeding feeding :
         {testing::Feeding::kIntegersFixed, testing::Feeding::kBatched, testing::Feeding::kAllFixed}) {
      const std::optional<testing::SuiteCase> one = testing::load_case(folder, feeding);
      if (one && one->model.ByteSizeLong() < 1500) seeds.push_back(one->model.SerializeAsString());
    }
  }
  std::ranges::sort(seeds);
  return seeds;
}

}  // namespace lazuli::fuzzing
