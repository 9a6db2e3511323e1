// Runs the evaluators in engine/, which need nothing of Lazuli. The size of the file tells which net it holds.
// Usage: evaluate quantised.bin < LINES
// A line is a FEN, and perhaps "moves" and legal moves as UCI spells them. It prints the score of the FEN, and then
// that after each move, in centipawns from the mover's side.
#include <filesystem>
#include <fstream>
#include <iostream>
#include <memory>
#include <optional>
#include <sstream>
#include <string>
#include <string_view>

#include "engine/deep_net.h"
#include "engine/standard_net.h"

namespace engine {
namespace {

std::optional<Board> read_board(std::istream& words) {
  std::string pieces;
  std::string mover;
  words >> pieces >> mover;

  Board board = {.mover = mover.starts_with('b') ? kBlack : kWhite};
  int place = 0;  // A FEN starts at a8.
  for (const char letter : pieces) {
    const size_t piece = std::string_view("PNBRQKpnbrqk").find(letter);
    if (piece < 12 && place < 64)
      board.squares[place++ ^ 56] = {static_cast<Colour>(piece / 6), static_cast<PieceType>(piece % 6)};
    if (letter >= '1' && letter <= '8') place += letter - '0';
  }
  return place == 64 && board.pieces() >= 2 && board.pieces() <= 32 ? std::optional(board) : std::nullopt;
}

/// Plays a move, and tells the accumulators of each piece that leaves or arrives. Returns false if it names no piece.
template <typename Accumulators>
bool play(const std::string& move, Board& board, Accumulators& accumulators) {
  const auto square_at = [&](size_t at) {
    const bool is_square =
        at + 1 < move.size() && move[at] >= 'a' && move[at] <= 'h' && move[at + 1] >= '1' && move[at + 1] <= '8';
    return is_square ? 8 * (move[at + 1] - '1') + move[at] - 'a' : -1;
  };
  const auto take = [&](int square) {
    if (board.is_occupied(square)) accumulators.update(board, square, -1);
    board.squares[square] = {};
  };
  const auto put = [&](int square, PieceType type) {
    take(square);
    board.squares[square] = {board.mover, type};
    accumulators.update(board, square, +1);
  };

  const int from = square_at(0);
  const int to = square_at(2);
  const size_t promotion = move.size() == 5 ? std::string_view("pnbrq").find(move[4]) : 0;
  if (from < 0 || to < 0 || !board.is_occupied(from) || promotion > kQueen) return false;

  const PieceType type = board.squares[from].type;
  const bool takes_own_rook = board.is_occupied(to) && board.squares[to].colour == board.mover;  // As in Chess960.
  take(from);
  if (type == kKing && (takes_own_rook || std::abs(to - from) == 2)) {
    const int a_file = from & 56;
    take(takes_own_rook ? to : a_file + (to > from ? 7 : 0));
    put(a_file + (to > from ? 6 : 2), kKing);
    put(a_file + (to > from ? 5 : 3), kRook);
  } else {
    if (type == kPawn && to % 8 != from % 8 && !board.is_occupied(to)) take(to ^ 8);  // En passant.
    put(to, promotion > 0 ? static_cast<PieceType>(promotion) : type);
  }
  board.mover = board.mover == kWhite ? kBlack : kWhite;
  return true;
}

int fail(const std::string& message) {
  std::cerr << "evaluate: " << message << '\n';
  return 1;
}

template <typename Accumulators>
int evaluate_lines(const std::string& path) {
  const auto net = std::make_unique<typename Accumulators::Net>();
  if (!std::ifstream(path, std::ios::binary).read(reinterpret_cast<char*>(net.get()), sizeof *net))
    return fail("cannot read " + path);

  for (std::string line; std::getline(std::cin, line);) {
    if (line.find_first_not_of(" \t\r") == std::string::npos) continue;
    std::istringstream words(line);
    std::optional<Board> board = read_board(words);
    if (!board) return fail("this is no FEN: " + line);

    Accumulators accumulators(*net, *board);
    std::cout << accumulators.evaluate(*board) << '\n';

    std::string word;
    while (words >> word && word != "moves") continue;
    while (words >> word) {
      if (!play(word, *board, accumulators)) return fail("this is no move: " + word);
      std::cout << accumulators.evaluate(*board) << '\n';
    }
  }
  return 0;
}

}  // namespace
}  // namespace engine

int main(int argc, char** argv) {
  const std::string path = argc == 2 ? argv[1] : "";
  std::error_code ignored;
  switch (std::filesystem::file_size(path, ignored)) {
    case sizeof(engine::StandardNet):
      return engine::evaluate_lines<engine::StandardAccumulators>(path);
    case sizeof(engine::DeepNet):
      return engine::evaluate_lines<engine::DeepAccumulators<engine::DeepNet>>(path);
    case sizeof(engine::ThreatNet):
      return engine::evaluate_lines<engine::DeepAccumulators<engine::ThreatNet>>(path);
    default:
      std::cerr
          << "usage: evaluate quantised.bin < LINES, with the export of standard.json, deep.json or threats.json\n";
      return 2;
  }
}
