// The forms of the text format.
#include <absl/strings/str_replace.h>

#include <regex>

#include "lazuli/chess/formats/readers.h"
#include "lazuli/tests/chess/games.h"

namespace lazuli::testing {
namespace {

constexpr const char* kBlackToMove = "4k3/8/8/8/8/8/4P3/4K3 b - - 0 40";

chess::Position position_with(const std::string& labels) {
  return must(positions_in(kBlackToMove + labels + '\n')).at(0);
}

TEST_CASE("tables as spreadsheets and scripts save them give the same positions") {
  const std::string games = games_in(chess::Format::kText);
  const std::string clean = games.substr(0, games.find('\n', 8000) + 1);
  const std::vector<chess::Position> expected = must(positions_in(clean));
  const std::regex line("(.*) \\| (.*) \\| (.*)\n");
  const auto rows = [&](const char* form) { return std::regex_replace(clean, line, form); };
  const auto with_decimal_commas = [](const std::string& text) { return absl::StrReplaceAll(text, {{".", ","}}); };

  for (const std::string& variant : {
           rows("$1,$2,$3\n"),
           rows("$1\t$2\t$3\r\n"),
           rows("$1, $2, $3\r\f\r"),
           "sep=;\n" + rows("$1;$2;$3\n"),
           "FEN score result\n" + rows("$1 $2 $3\n"),
           "Position, score and more\n#,fen,score,result\n" + rows("1,$1,$2,$3\n"),
           rows("$1 [$3] $2\n"),
           rows("$1,$2.0,$3,,\n,,,,\n"),
           rows("\"$1\",\"$2\",\"$3\"\n"),
           rows("\"$1 | $2 | $3\"\n"),
           with_decimal_commas(rows("$1;$2;$3\r\n")),
           "# From Monday's games, #2\n" + rows("$1 | $2 | $3  # checked, twice\n  #3 follows\n"),
           "\xEF\xBB\xBF" + std::string("FEN,Score,Result\r\n") + rows("$1,$2,$3\r\n"),
           "sep=;\nMy positions;;\n\nfen;Eval (cp);wdl\n" + with_decimal_commas(rows("$1;$2;$3\n")),
           "\tresult\tnote\tfen\tscore\n" + rows("7\t$3\t\"a|b, c\"\t$1\t$2\n"),
           "fen | score | result\n" + rows("$1 | $2 | $3\nfen | score | result\n"),
           absl::StrReplaceAll(clean, {{"| -", "| −"}, {"0.5\n", "½-½\n"}}),
       }) {
    INFO(variant.substr(0, 200));
    CHECK(are_alike(must(positions_in(variant)), expected));
  }
}

TEST_CASE("EPD has the mover's score and White's result") {
  const std::vector<chess::Position> expected = {position_with(" | -35 | 1.0")};
  for (const char* line : {R"(4k3/8/8/8/8/8/4P3/4K3 b - - 0 40 ce 35; c9 "1-0";)",
                           R"(4k3/8/8/8/8/8/4P3/4K3 b - - bm Kd7#; c0 "ce 1; #| x,"; c9 "1-0"; fmvn 40; ce +35;)",
                           R"(4k3/8/8/8/8/8/4P3/4K3 b - -;fmvn 40;ce 35;c9 "1.0")",
                           R"(4k3/8/8/8/8/8/4P3/4K3 b - - 0 40 ce 35;" c9 ""1-0""";)",
                           R"("4k3/8/8/8/8/8/4P3/4K3 b - - 0 40 ce 35; c9 ""1-0"";")"}) {
    INFO(line);
    CHECK(are_alike(must(positions_in(line)), expected));
  }
  CHECK(expected[0].score == 35);
  CHECK(int{expected[0].result} == 0);
  check_error(positions_in(std::string(kBlackToMove) + " bm Kd7; id \"x\";\n"), {"line 1", "ce or c9"});
}

TEST_CASE("a mate's score counts its plies") {
  for (const std::string mate : {"#3", "#+3", "M3", "+M3", "mate 3"})
    CHECK(position_with(" | " + mate + " | 1").score == -31994);
  for (const std::string mate : {"#-3", "-M3", "M-3", "-#3", "mate -3"})
    CHECK(position_with("," + mate + ",0").score == 31995);
  CHECK(position_with(" | #0 | 1").score == -32000);
  CHECK(position_with(" ce M1;").score == 31999);
  CHECK(must(positions_in(std::string("score,fen\n#-1,") + kBlackToMove)).at(0).score == 31999);
}

TEST_CASE("a position with one label is judged by that alone, also after conversion") {
  const std::string fen = kBlackToMove;
  std::vector<chess::Position> positions =
      must(positions_in(fen + " [0.0]\n" + fen + " c9 \"1/2-1/2\";\n" + fen + " ce 400;\n"));
  positions.push_back(must(positions_in("fen,result\n" + fen + ",1\n")).at(0));
  std::string bytes;
  for (const chess::Position& position : positions) chess::append_bulletformat(position, bytes);
  for (const std::vector<chess::Position>& read : {positions, must(positions_in(bytes))})
    check_values(must(chess::encode_positions(read, Graph())).at("target"), {1, 0.5, 0.7310586, 0});

  Graph graph;
  graph.input("score", {kBatch, 1});
  check_error(chess::encode_positions(positions, graph), {"\"score\"", "has none"});
  graph.input("wdl", {kBatch, 1});
  check_values(must(chess::encode_positions(positions, graph)).at("wdl"), {1, 1, 0, 1});
}

TEST_CASE("what could mean two things is refused with the reason") {
  const std::string fen = kBlackToMove;
  check_error(positions_in(fen + ",1\n"), {"line 1", "header such as fen,score"});
  check_error(positions_in("4k3/8/8/8/8/8/4P3/4K3 b - - 35 [1.0]\n"), {"line 1", "clock or the score"});
  check_error(positions_in(fen + ";1.000;1\n"), {"line 1", "whole number of centipawns"});
  check_error(positions_in(fen + ",35,0,5\n"), {"line 1", "expected FEN"});
  check_error(positions_in("fen,score,result\n" + fen + ",35,0,5\n"), {"line 2", "4 cells"});
  check_error(positions_in("fen,score,result\n" + fen + ",,1\n"), {"line 2", "score"});
  check_error(positions_in("fen,score,winner\n" + fen + ",35,1\n"), {"line 1", "no column \"result\"", "\"winner\""});
  check_error(positions_in("fen,eval,cp,result\n"), {R"("eval" and "cp")"});
  check_error(positions_in(fen + " ce 35; c9 \"1-0\";\n" + fen + " ce 35;"), {"line 2", "cut off"});
}

TEST_CASE("an error shows no raw bytes") {
  check_error(positions_in("caf\xC3\xA9 \xE9\x1B(2J\xC2\x9B\xF0\x9F\n"), {R"("café \351\033(2J\302\233\360\237")"});
}

}  // namespace
}  // namespace lazuli::testing
