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
  return chess::feature_set_of(graph).status();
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

using CountAndSum = std::pair<int64_t, int64_t>;

CountAndSum count_and_sum(const Array& list) {
  CountAndSum found;
  for (const int32_t index : list.values<int32_t>()) {
    if (index >= 0) found = {found.first + 1, found.second + index};
  }
  return found;
}

Arrays inputs_at(const char* fen, const Graph& graph) {
  return must(chess::encode_positions({{must(chess::parse_fen(fen))}}, graph));
}

constexpr const char* kStart = "rnbqkbnr/pppppppp/8/8/8/8/PPPPPPPP/RNBQKBNR w KQkq -";
constexpr const char* kKiwipete = "r3k2r/p1ppqpb1/bn2pnp1/3PN3/1p2P3/2N2Q1p/PPPBBPPP/R3K2R w KQkq -";

TEST_CASE("Stockfish's sets have the counts and the sums that its own code gives") {
  const auto list = [](const char* fen, const char* set) {
    return count_and_sum(inputs_at(fen, with_features({.set = set})).at("stm"));
  };
  CHECK(list(kStart, "stockfish") == CountAndSum(32, 705712));
  CHECK(list(kStart, "threats") == CountAndSum(28, 715304));
  CHECK(list(kStart, "pawn_pairs") == CountAndSum(36, 121246));
  CHECK(list(kKiwipete, "stockfish") == CountAndSum(32, 705696));
  CHECK(list(kKiwipete, "threats") == CountAndSum(38, 906567));
  CHECK(list(kKiwipete, "pawn_pairs") == CountAndSum(36, 106782));
  CHECK(list(kKiwipete, "pawn_pairs+stockfish+threats") ==
        CountAndSum(106, 106782 + 705696 + 32 * 4560 + 906567 + 38 * (4560 + 22528)));

  // Twelve pawns on two files make all 66 pairs. With the own king on a1, their ids are 8r and 8r + 1 for r up to 5.
  int64_t sum = 0;
  for (int high = 0; high < 12; ++high) {
    const auto id = [](int pawn) { return pawn / 2 * 8 + pawn % 2; };
    for (int low = 0; low < high; ++low) sum += id(high) * (id(high) - 1) / 2 + id(low);
  }
  CHECK(list("P6k/PP6/PP6/PP6/PP6/PP6/PP6/K7 w", "pawn_pairs") == CountAndSum(66, sum));
}

TEST_CASE("threats and the result are inputs of a graph that takes them, with any set") {
  CHECK_FALSE(inputs_at(kStart, Graph()).contains("stm_threats"));
  Graph graph;
  graph.input("ntm_threats", {kBatch, 64}, DType::kI32);
  graph.input("result", {kBatch});
  const Arrays inputs = inputs_at(kStart, graph);
  CHECK(count_and_sum(inputs.at("ntm_threats")) == CountAndSum(64, 715304 + 121246 + 36 * 59808));
  check_values(inputs.at("result"), {0.5});
  check_error(chess::encode_positions({{must(chess::parse_fen(kKiwipete))}}, graph), {"74 features", "64 slots"});
}

TEST_CASE("the set chooses the rule for output buckets, unless the graph does") {
  const auto bucket = [](const chess::FeatureSet& set) {
    return inputs_at("4k3/8/8/8/8/8/PPP5/4K3 w", must(parse_graph(must(graph_document(with_features(set))))))
        .at("bucket")
        .at(0);
  };
  CHECK(bucket({}) == 0);
  CHECK(bucket({.set = "stockfish"}) == 1);
  CHECK(bucket({.bucket_rule = chess::BucketRule::kStockfish}) == 1);
  CHECK(bucket({.set = "stockfish", .bucket_rule = chess::BucketRule::kBullet}) == 0);
}

TEST_CASE("the labels are the mover's") {
  const Arrays inputs = inputs_for(with_features({.output_buckets = 16}), {.wdl = 0.1, .eval_scale = 200});
  check_values(inputs.at("score"), {400});
  check_values(inputs.at("target"), {0.1 * 0.5 + 0.9 / (1 + std::exp(-2))});
  check_values(inputs.at("bucket"), {1});
  check_values(inputs_for(with_features({.wdl = 0, .eval_scale = 100})).at("target"), {1 / (1 + std::exp(-4))});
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
  check_error(status_with(R"({"kind": "chess", "set": "halfkp"})"), {"\"halfkp\"", R"("pawn_pairs", "piece_square")"});
  check_error(status_with(R"({"kind": "chess", "set": "stockfish", "mirror": true})"), {"mirror", "\"piece_square\""});
  Graph empty;
  check_error(chess::set_features(empty, {std::vector<int64_t>(64, 64)}), {"0 to 63"});
  Graph small = with_features({std::vector<int64_t>(64, 1)});
  sparse_matmul(small.input("ntm", {kBatch, 32}, DType::kI32), small.parameter("w", {768, 4}));
  check_error(chess::encode_positions({}, small), {"1536", "\"ntm\"", "[768, 4]"});
  check_error(chess::encode_positions({}, Graph(), {.wdl = 1.5}), {"wdl", "1.5"});
  check_error(chess::encode_positions({}, Graph(), {.eval_scale = 0}), {"scale"});
}

}  // namespace
}  // namespace lazuli::testing
