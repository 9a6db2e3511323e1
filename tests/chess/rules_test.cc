// The counts are python-chess's.
#include "lazuli/chess/board/board.h"
#include "lazuli/tests/chess/games.h"

namespace lazuli::testing {
namespace {

int64_t count_lines(const chess::Position& position, int depth) {
  if (depth == 0) return 1;
  int64_t count = 0;
  for (const chess::Move move : chess::legal_moves(position)) {
    chess::Board board(position);
    REQUIRE(board.play_if_legal(move));
    count += count_lines(board.position(), depth - 1);
  }
  return count;
}

TEST_CASE("the legal moves are those of chess and Chess960") {
  const auto lines = [](const char* fen, int depth) { return count_lines(must(chess::parse_fen(fen)), depth); };
  CHECK(lines("r3k2r/p1ppqpb1/bn2pnp1/3PN3/1p2P3/2N2Q1p/PPPBBPPP/R3K2R w KQkq -", 3) == 97862);
  CHECK(lines("8/2p5/3p4/KP5r/1R3p1k/8/4P1P1/8 w", 4) == 43238);
  CHECK(lines("r3k2r/Pppp1ppp/1b3nbN/nP6/BBP1P3/q4N2/Pp1P2PP/R2Q1RK1 w kq -", 3) == 9467);
  CHECK(lines("1rk3r1/p6p/8/8/8/8/P6P/qRK3R1 w GBgb -", 3) == 11405);
  CHECK(lines("r1r1k3/8/8/8/8/8/8/4RKR1 b GEc -", 3) == 1773);
}

TEST_CASE("rights that the pieces rule out give no moves") {
  CHECK(chess::legal_moves(must(chess::parse_fen("4k3/8/8/3P4/8/8/8/4K3 w KQkq e6"))).size() == 6);
  CHECK(chess::legal_moves(chess::Position()).empty());
}

}  // namespace
}  // namespace lazuli::testing
