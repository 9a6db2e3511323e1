// A policy net: a softmax over the legal moves, which learns the move that was played. Its inputs are its own.
// Usage: policy TRAIN.binpack VALID.binpack OUT.safetensors
#include <algorithm>
#include <iostream>

#include "lazuli/lazuli.h"

namespace lz = lazuli;
namespace chess = lazuli::chess;

namespace {

constexpr int64_t kMaxMoves = 218;
/// A move is known by its piece, by where that goes, and by what stands there: nothing, or one of five types.
constexpr int64_t kMoveKinds = 6 * 64 * 6;

/// The board is seen from the mover's end. Slots that are left over hold -1.
void describe(const chess::Position& position, std::span<int32_t> board, std::span<int32_t> legal, int32_t& played) {
  const int flip = position.black_to_move ? 56 : 0;
  std::array<int, 64> type_at = {};
  std::array<int, 64> prey_at = {};
  std::ranges::fill(board, -1);
  auto slot = board.begin();
  position.for_each_piece([&](const chess::Piece& piece) {
    const bool is_theirs = piece.black != position.black_to_move;
    *slot++ = (is_theirs ? 384 : 0) + 64 * piece.type + (piece.square ^ flip);
    type_at[piece.square] = piece.type;
    if (is_theirs) prey_at[piece.square] = 1 + piece.type;
  });

  std::vector<chess::Move> moves = chess::legal_moves(position);
  moves.resize(std::min<size_t>(moves.size(), kMaxMoves));
  std::ranges::fill(legal, -1);
  played = -1;
  for (int i = 0; i < std::ssize(moves); ++i) {
    legal[i] = 384 * prey_at[moves[i].to()] + 64 * type_at[moves[i].from()] + (moves[i].to() ^ flip);
    if (moves[i] == position.move) played = i;
  }
}

chess::Features policy_features() {
  const auto fill = [](std::span<const chess::Position> positions, const lz::Arrays& arrays) {
    const std::span<int32_t> boards = arrays.at("board").values<int32_t>();
    const std::span<int32_t> legal = arrays.at("legal").values<int32_t>();
    const std::span<int32_t> played = arrays.at("played").values<int32_t>();
    for (size_t i = 0; i < positions.size(); ++i) {
      describe(positions[i], boards.subspan(i * chess::kMaxPieces, chess::kMaxPieces),
               legal.subspan(i * kMaxMoves, kMaxMoves), played[i]);
    }
  };
  return {.name = "policy example",
          .inputs = {{"board", {lz::DType::kI32, {lz::kBatch, chess::kMaxPieces}}},
                     {"legal", {lz::DType::kI32, {lz::kBatch, kMaxMoves}}},
                     {"played", {lz::DType::kI32, {lz::kBatch}}}},
          .fill = fill};
}

lz::Graph build_network(const chess::Features& features) {
  lz::Graph graph;
  for (const auto& [name, type] : features.inputs) graph.input(name, type.shape, type.dtype);
  const lz::TensorRef hidden = lz::relu(lz::Affine(graph, "l0", 768, 64).sparse(graph.find("board")));
  const lz::TensorRef logits = lz::take(lz::affine("l1", hidden, kMoveKinds), graph.find("legal"), -INFINITY);
  graph.add_output("policy", lz::softmax(logits));
  graph.name("accuracy", lz::accuracy(logits, graph.find("played")));
  graph.set_loss(lz::softmax_cross_entropy(logits, graph.find("played")));
  return graph;
}

absl::Status train(const char* training_file, const char* validation_file, const char* out) {
  const chess::PositionOptions options = {.features = policy_features(), .unscored = true};
  lz::Graph graph = build_network(*options.features);
  LZ_RETURN_IF_ERROR(chess::set_own_features(graph, *options.features));
  LZ_ASSIGN_OR_RETURN(const lz::Data training,
                      chess::open_positions({training_file}, chess::Format::kBinpack, graph, options));
  LZ_ASSIGN_OR_RETURN(const lz::Data validation,
                      chess::open_positions({validation_file}, chess::Format::kBinpack, graph, options));

  LZ_ASSIGN_OR_RETURN(const lz::Device cpu, lz::open_device("cpu"));
  LZ_ASSIGN_OR_RETURN(lz::Trainer trainer, lz::Trainer::create(graph, cpu, lz::AdamW{.rate = 3e-3}));
  lz::ProgressLine line;
  lz::Progress last;
  const auto show = [&](const lz::Progress& progress) {
    line.update(last = progress);
    return absl::OkStatus();
  };
  LZ_RETURN_IF_ERROR(lz::fit(trainer, training,
                             {.batch = 256,
                              .epochs = 3,
                              .schedule = {{.kind = lz::Schedule::Kind::kCosine}},
                              .validation = validation,
                              .metrics = {"accuracy"},
                              .checkpoint = out,
                              .on_step = show}));
  absl::PrintF("its first choice is the move played in %.0f%% of the positions\n", 100 * last.metrics["accuracy"]);
  return absl::OkStatus();
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 4) {
    std::cerr << "usage: policy TRAIN.binpack VALID.binpack OUT.safetensors\n";
    return 2;
  }
  const absl::Status status = train(argv[1], argv[2], argv[3]);
  if (!status.ok()) std::cerr << status.message() << '\n';
  return status.ok() ? 0 : 1;
}
