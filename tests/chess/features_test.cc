#include <cmath>

#include "lazuli/tests/chess/games.h"

namespace lazuli::testing {
namespace {

/// A white king on b1 and pawn on b2, and a black rook on a8 and king on e8.
Arrays inputs_for(const Graph& graph, const chess::PositionOptions& options = {}) {
  const auto positions = must(positions_in("r3k3/8/8/8/8/8/1P6/1K6 b q - 0 1 | -400 | 0.5", chess::Format::kText));
  return must(chess::encode_positions(positions, graph, options));
}

void check_sides(const Graph& graph, std::vector<double> stm, std::vector<double> ntm) {
  stm.resize(32, -1);
  ntm.resize(32, -1);
  const Arrays inputs = inputs_for(must(parse_graph(must(graph_document(graph)))));
  check_values(inputs.at("stm"), stm, 0);
  check_values(inputs.at("ntm"), ntm, 0);
}

Graph with_features(const chess::FeatureSet& features) {
  Graph graph;
  must(chess::set_features(graph, features));
  return graph;
}

absl::Status status_with(const std::string& features) {
  LZ_ASSIGN_OR_RETURN(const Graph graph, parse_graph(R"({"lazuli": 1, "features": )" + features + "}"));
  return chess::features_of(graph).status();
}

TEST_CASE("a graph's file keeps its features") {
  check_sides(Graph(), {761, 433, 192, 324}, {321, 9, 632, 764});
  check_sides(with_features({.mirror = true}), {766, 438, 199, 323}, {321, 9, 632, 764});

  std::vector<int64_t> table(64, 63);
  table[1] = 1;
  const auto in = [](int bucket, std::vector<double> indices) {
    for (double& index : indices) index += 768 * bucket;
    return indices;
  };
  check_sides(with_features({table}), in(63, {761, 433, 192, 324}), in(1, {321, 9, 632, 764}));
  table.resize(32);
  table[3] = 3;
  check_sides(with_features({table, true}), in(3, {766, 438, 199, 323}), in(1, {321, 9, 632, 764}));
}

TEST_CASE("the labels are the mover's") {
  const Arrays inputs = inputs_for(with_features({.output_buckets = 16}), {.wdl = 0.1, .eval_scale = 200});
  check_values(inputs.at("score"), {400});
  check_values(inputs.at("target"), {0.1 * 0.5 + 0.9 / (1 + std::exp(-2))});
  check_values(inputs.at("bucket"), {1});
  check_values(inputs_for(Graph(), {.wdl = 0, .final_wdl = 1}).at("target"), {0.5});
}

TEST_CASE("features of the user's own replace the usual ones, and bind their graph") {
  const auto fill = [](std::span<const chess::Position> positions, const Arrays& arrays) {
    positions[0].for_each_piece(
        [&](const chess::Piece& piece) { arrays.at("files").set(piece.square % 8, 1 + piece.type); });
  };
  const chess::Features own = {"files", {{"files", {DType::kF32, {kBatch, 8}}}}, fill};
  Graph built;
  must(chess::set_own_features(built, own));
  const std::string document = must(graph_document(built));
  check_text(document, {R"("kind": "custom", "name": "files")"});
  const Graph graph = must(parse_graph(document));
  const Arrays inputs = inputs_for(graph, {.features = own});
  check_values(inputs.at("files"), {4, 1, 0, 0, 6, 0, 0, 0});
  CHECK(inputs.size() == 3);
  check_error(chess::encode_positions({}, graph), {"\"files\""});
  check_error(chess::encode_positions({}, with_features({}), {.features = own}), {"\"chess\"", "\"files\""});
}

TEST_CASE("mistakes in the features are named") {
  check_error(status_with(R"({"mirror": true})"), {"features", "\"kind\""});
  check_error(status_with(R"({"kind": "chess", "mirrored": true})"), {"\"mirrored\"", "mirror,"});
  check_error(status_with(R"({"kind": "chess", "mirror": true, "king_buckets": [0]})"), {"32 entries", "not 1"});
  check_error(status_with(R"({"kind": "chess", "output_buckets": 0})"), {"output_buckets"});
  Graph empty;
  check_error(chess::set_features(empty, {std::vector<int64_t>(64, 64)}), {"0 to 63"});
  Graph small = with_features({std::vector<int64_t>(64, 1)});
  sparse_matmul(small.input("ntm", {kBatch, 32}, DType::kI32), small.parameter("w", {768, 4}));
  check_error(chess::features_of(small), {"1536", "\"ntm\"", "[768, 4]"});
  check_error(chess::encode_positions({}, Graph(), {.wdl = 1.5}), {"wdl", "1.5"});
  check_error(chess::encode_positions({}, Graph(), {.eval_scale = 0}), {"scale"});
}

}  // namespace
}  // namespace lazuli::testing
