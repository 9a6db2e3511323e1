#include <absl/strings/str_replace.h>

#include <algorithm>
#include <random>

#include "lazuli/chess/formats/readers.h"
#include "lazuli/tests/chess/games.h"

namespace lazuli::testing {
namespace {

using chess::Format;
using chess::Position;
using enum chess::Format;

constexpr size_t kPositions = 675;
constexpr const char* kLine = "4k3/8/8/8/8/8/4P3/4K3 b - - 0 40 | 120 | 1.0\n";

std::string with_byte(Format format, size_t offset, int value) {
  std::string bytes = games_in(format);
  bytes[offset] = static_cast<char>(value);
  return bytes;
}

std::string chunk_of(const std::string& chains) {
  const auto size = std::bit_cast<std::array<char, 4>>(static_cast<uint32_t>(chains.size()));
  return "BINP" + std::string(size.begin(), size.end()) + chains;
}

std::string first_chains() {
  const std::string file = games_in(kBinpack);
  return file.substr(8, position_of("BINP", file.substr(8)));
}

TEST_CASE("the formats of games give the positions that python-chess wrote as text") {
  const std::vector<Position> expected = must(positions_in(games_in(kText), kText));
  const std::vector<Position> viriformat = must(positions_in(games_in(kViriformat), kViriformat));
  const std::vector<Position> binpack = must(positions_in(games_in(kBinpack), kBinpack));
  CHECK(expected.size() == kPositions);
  CHECK(are_alike(viriformat, expected));
  CHECK(are_alike(binpack, expected));
  const std::vector<Position> plain = must(positions_in(games_in(kPlain), kPlain));
  CHECK(are_alike(plain, expected));
  CHECK(std::ranges::equal(plain, binpack, {}, &Position::move, &Position::move));
  CHECK(std::ranges::equal(viriformat, binpack, {}, &Position::move, &Position::move));
  std::array<int, 4> kinds = {};
  for (const Position& position : binpack) ++kinds[position.move.kind()];
  CHECK(kinds == std::array<int, 4>{kPositions - 26, 6, 12, 8});
}

TEST_CASE("bulletformat gives the inputs that text does, up to the order of the pieces") {
  const auto inputs_of = [](Format format) {
    Arrays inputs = must(chess::encode_positions(must(positions_in(games_in(format), format)), Graph()));
    for (const char* side : {"stm", "ntm"}) {
      for (size_t row = 0; row < kPositions; ++row)
        std::ranges::sort(inputs[side].values<int32_t>().subspan(32 * row, 32));
    }
    return inputs;
  };
  CHECK(same_bits(inputs_of(kBulletformat), inputs_of(kText)));
}

TEST_CASE("the filter drops what python-chess would, as far as a format can tell") {
  const auto kept = [](Format format) {
    return must(positions_in(games_in(format), format, {.filter = chess::Filter()})).size();
  };
  CHECK(kept(kBulletformat) == 507);
  CHECK(kept(kText) == 444);
  CHECK(kept(kViriformat) == 371);
  CHECK(kept(kBinpack) == 371);
}

TEST_CASE("a file of many blocks has each position once") {
  const auto check_copies = [](const std::string& once, const std::string& many, int times, Format format) {
    const std::vector<Position> expected = must(positions_in(once, format));
    std::vector<Position> all;
    for (int i = 0; i < times; ++i) all.insert(all.end(), expected.begin(), expected.end());
    CHECK(are_alike(must(positions_in(many, format)), all));
  };
  for (const Format format : kAllFormats) {
    const std::string once = games_in(format);
    const auto times = static_cast<int>(1'200'000 / once.size());
    check_copies(once, repeated(once, times), times, format);
  }
  const auto times = static_cast<int>(2'200'000 / first_chains().size());
  check_copies(chunk_of(first_chains()), chunk_of(repeated(first_chains(), times)), times, kBinpack);

  // Lines that end just before, at and just after the end of a block.
  const std::string line = kLine + std::string(64 - strlen(kLine), '\n');
  for (const size_t shift :
       {size_t{0}, size_t{1}, 63 - strlen(kLine), 64 - strlen(kLine), 65 - strlen(kLine), size_t{63}})
    check_copies(line, std::string(shift, '\n') + repeated(line, 8200), 8200, kText);
}

TEST_CASE("text as people save and type it gives the same positions") {
  const std::string clean = games_in(kText);
  const std::vector<Position> expected = must(positions_in(clean, kText));
  for (const std::string& variant : {
           "\xEF\xBB\xBF" + absl::StrReplaceAll(clean, {{"\n", "\r\n"}}),
           absl::StrReplaceAll(clean, {{"\n", " \n\n \t\n  "}, {" ", " \t "}}),
           absl::StrReplaceAll(clean, {{" | ", "|"}}),
           absl::StrReplaceAll(clean, {{"1.0\n", "[1.0]\n"}, {"0.5\n", "[0.5]\n"}, {"0.0\n", "[0.0]\n"}}),
           absl::StrReplaceAll(clean, {{"1.0\n", "1\n"}, {"0.5\n", "1/2\n"}, {"0.0\n", "0\n"}}),
           absl::StrReplaceAll(clean, {{"1.0\n", "1-0\n"}, {"0.5\n", "1/2-1/2\n"}, {"0.0\n", "0-1\n"}}),
           clean.substr(0, clean.size() - 1),
       }) {
    CHECK(are_alike(must(positions_in(variant, kText)), expected));
  }
}

TEST_CASE("a bad line is named by its file and number") {
  const auto check_line = [](const std::string& from, const std::string& to, const std::string& cause) {
    const std::string text = repeated(kLine, 20'000) + '\n' + absl::StrReplaceAll(kLine, {{from, to}});
    check_error(positions_in(text, kText), {"games: line 20002: ", cause});
  };
  check_line("120", "1.2", "whole number of centipawns");
  check_line("120", "40000", "\"40000\"");
  check_line("1.0\n", "0.", "the result");
  check_line("1.0\n", "1", "cut off");
  check_line("1.0", "0.7", "\"0.7\"");
  check_line(" | 1.0", "", "expected FEN | score | result");
  check_line("4P3", "4P4", "rank 2");
  check_line("4P3", "4X3", "'X'");
  check_line("4k3/", "", "7 ranks");
  check_line("4k3", "8", "one king");
  check_line("8/8/8/8/8", "8/PPPPPPPP/PPPPPPPP/PPPPPPPP/PPPPPPPP", "35 pieces");
  check_line(" b ", " x ", "side to move");
  check_line("- -", "- e9", "en-passant");
  check_line("- -", "KZ -", "castling");
  check_line(" b ", std::string(600'000, ' '), "longer than 4096");
}

TEST_CASE("a bad record or a cut-off file is named by its offset") {
  const auto check_bytes = [](const std::string& bytes, Format format, int offset, const std::string& cause) {
    check_error(positions_in(bytes, format), {absl::StrFormat("games: offset %d: ", offset), cause});
  };
  check_bytes(games_in(kBulletformat).substr(0, 100), kBulletformat, 96, "cut off");
  check_bytes(with_byte(kBulletformat, 64 + 26, 3), kBulletformat, 64, "result");
  check_bytes(with_byte(kBulletformat, 64 + 8, 0x77), kBulletformat, 64, "no piece");
  check_bytes(with_byte(kBulletformat, 64 + 27, 200), kBulletformat, 64, "kings");
  check_bytes(with_byte(kBulletformat, 64 + 4, 255), kBulletformat, 64, "pieces");
  check_bytes(games_in(kViriformat).substr(0, 100), kViriformat, 0, "cut off");
  check_bytes(with_byte(kViriformat, 30, 3), kViriformat, 0, "result");
  check_bytes(with_byte(kViriformat, 36, 27), kViriformat, 36, "not legal");
  check_bytes(std::string(600'000, 'x'), kViriformat, 0, "longer than");
  check_bytes(games_in(kBinpack).substr(0, 100), kBinpack, 0, "cut off");
  check_bytes(with_byte(kBinpack, 0, 'b'), kBinpack, 0, "BINP");
  check_bytes(with_byte(kBinpack, 7, 127), kBinpack, 0, "100 MiB");
  check_bytes(chunk_of(first_chains().substr(0, 60)), kBinpack, 8, "past the end");

  check_error(positions_in("", kText), {"games", "empty"});
  check_error(positions_in(games_in(kText), kViriformat), {"looks like text"});
  check_error(positions_in(games_in(kBulletformat), kText), {"looks like bulletformat"});
  check_error(positions_in(games_in(kBinpack), kText), {"looks like binpack"});
  check_error(positions_in("\x28\xB5\x2F\xFD and so on", kBulletformat), {"zstd"});
  check_error(chess::open_positions({"/dev/null"}, kText, Graph()), {"/dev/null", "regular file"});
}

TEST_CASE("the format follows from the contents, also if they are compressed or in UTF-16") {
  const Folder folder;
  const auto through = [&](const std::string& command, const std::string& contents) {
    const std::string in = folder.write("in", contents);
    REQUIRE(std::system(absl::StrFormat("%s <'%s' >'%s.out'", command, in, in).c_str()) == 0);
    return contents_of(in + ".out");
  };
  for (const Format format : kAllFormats) {
    const std::string games = games_in(format);
    const std::vector<Position> twice = must(positions_in(games + games, format));
    CHECK(are_alike(must(positions_in(games + games)), twice));
    for (const std::string command : {"gzip", "xz", "zstd -q"}) {
      const std::string packed = through(command, games);
      CHECK(are_alike(must(positions_in(packed + packed)), twice));
      check_error(positions_in(packed.substr(0, packed.size() - 3)), {"games: offset ", "cut off"});
      std::string damaged = packed;
      damaged[damaged.size() / 2] ^= 1;
      check_error(positions_in(damaged), {"games: offset "});
    }
  }

  const std::string many = "# ½ \U0001F600\n" + repeated(games_in(kText), 20);
  CHECK(are_alike(must(positions_in(through("iconv -f UTF-8 -t UTF-16", many))), must(positions_in(many))));
  CHECK(are_alike(must(positions_in(through("gzip", many))), must(positions_in(many))));
  check_error(positions_in(std::string(100, '\0')), {"offset 0", "--format"});
  check_error(positions_in("BZh91AY&SY"), {"unpacked first"});
}

TEST_CASE("a board whose bytes are those of a magic number is still a board") {
  for (const char* fen : {"7k/8/8/8/8/8/1PPPPPPP/RNBQKBNR w", "7k/8/8/8/8/3P4/PP1P3P/RNBQK3 w"}) {
    std::string bytes;
    chess::append_bulletformat(must(chess::parse_fen(fen)), bytes);
    CHECK((bytes.starts_with("\xFF\xFE") || bytes.starts_with("\x1F\x8B\x08")));
    CHECK(must(positions_in(bytes)).size() == 1);
  }
}

TEST_CASE("what is written as bulletformat is what python-chess wrote") {
  std::string bytes;
  for (const Position& position : must(positions_in(games_in(kViriformat))))
    chess::append_bulletformat(position, bytes);
  CHECK(bytes == games_in(kBulletformat));
}

TEST_CASE("a mistake in a plain record is named by its line") {
  const std::string record = "fen 4k3/8/8/8/8/8/4P3/4K2R w K - 0 40\nmove e1g1\nscore -5\nply 78\nresult -1\ne\n";
  const Position position =
      must(positions_in("# A comment\r\n\r\n" + absl::StrReplaceAll(record, {{"\n", "\r\n"}}))).at(0);
  CHECK((position.score == -5 && position.result == 0 && position.move == chess::Move(4, 7, chess::Move::kCastle)));
  CHECK(must(positions_in(absl::StrReplaceAll(record, {{"-5", "32002"}}))).empty());

  const auto check_record = [&](const std::string& from, const std::string& to, int line, const std::string& cause) {
    check_error(positions_in(repeated(record, 10'000) + absl::StrReplaceAll(record, {{from, to}})),
                {absl::StrFormat("games: line %d: ", 60'000 + line), cause});
  };
  check_record("e1g1", "e1e3", 2, "not legal");
  check_record("e1g1", "O-O", 2, "like e2e4");
  check_record("result -1", "result 2", 5, "-1, 0 or 1");
  check_record("ply", "depth", 4, "\"depth\"");
  check_record("\ne\n", "\n", 1, "cut off");
}

TEST_CASE("binpack's positions without a score are skipped, unless they are asked for") {
  std::string stem = first_chains().substr(0, 34);
  stem.replace(26, 2, "\xFA\x04");  // 2 * 32002
  stem.replace(32, 2, 2, '\0');
  CHECK(must(positions_in(chunk_of(stem), kBinpack)).empty());
  CHECK(must(positions_in(chunk_of(stem), kBinpack, {.unscored = true})).at(0).score == 32002);
}

TEST_CASE("whatever is done to a file, it gives an error or positions with inputs in range") {
  std::mt19937 random(1);
  int refused = 0;
  for (int trial = 0; trial < 2000; ++trial) {
    const Format format = kAllFormats[trial % kAllFormats.size()];
    std::string bytes = games_in(format).substr(0, 3200);
    for (int i = 0; i <= trial % 3; ++i) bytes[random() % bytes.size()] = static_cast<char>(random());
    const auto can_move = [](const Position& position) { return !chess::legal_moves(position).empty(); };
    const auto positions = positions_in(bytes, format, {.filter = {{"can move", can_move}}});
    refused += positions.ok() ? 0 : 1;
    if (!positions.ok()) continue;
    const Arrays inputs = must(chess::encode_positions(*positions, Graph()));
    CHECK(
        std::ranges::all_of(inputs.at("stm").values<int32_t>(), [](int index) { return index >= -1 && index < 768; }));
    CHECK(std::ranges::all_of(inputs.at("target").values(), [](float target) { return target >= 0 && target <= 1; }));
  }
  CHECK(refused > 1000);
  CHECK(refused < 2000);
}

}  // namespace
}  // namespace lazuli::testing
