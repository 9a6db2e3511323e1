// The built-in filter, and mixtures of files.
#include <cmath>

#include "lazuli/tests/chess/games.h"

namespace lazuli::testing {
namespace {

constexpr int kCopies = 20'000;

std::string line_at(int move_number, const std::string& labels, const char* board = "4k3/8/8/8/8/8/4P3/4K3") {
  return absl::StrFormat("%s w - - 0 %d | %s\n", board, move_number, labels);
}

/// Checks that a count is within five standard deviations of `chance` times `tries`.
void check_chance(size_t count, double chance, int tries = kCopies) {
  CHECK(std::abs(static_cast<double>(count) - chance * tries) <= 5 * std::sqrt(tries * chance * (1 - chance)));
}

size_t kept_of(const std::string& contents, const chess::FilterRules& rules) {
  return must(positions_in(contents, std::nullopt, {.rules = rules})).size();
}

TEST_CASE("each fixed rule drops what python-chess counts") {
  const std::string games = games_in(chess::Format::kBinpack);
  CHECK(kept_of(games, chess::FilterRules::quiet()) == 371);
  CHECK(kept_of(games, {.min_ply = 19}) == 563);
  CHECK(kept_of(games, {.max_score = 500}) == 347);
  CHECK(kept_of(games, {.min_pieces = 20}) == 612);
  CHECK(kept_of(games, {.drop_checks = true}) == 648);
  CHECK(kept_of(games, {.drop_captures = true}) == 573);
  CHECK(kept_of(games, {.drop_en_passant = true}) == 675 - 6);
  CHECK(kept_of(games, {.drop_promotions = true}) == 675 - 8);
}

TEST_CASE("a sudden zero is dropped only within a decided game") {
  const auto game = [](const std::vector<int>& scores, int result) {
    std::string records;
    for (size_t ply = 0; ply < scores.size(); ++ply)
      records +=
          absl::StrFormat("fen 4k3/8/8/8/8/8/4P3/4K3 w\nscore %d\nply %d\nresult %d\ne\n", scores[ply], ply, result);
    return records;
  };
  const chess::FilterRules rules = {.drop_sudden_zeros = true};
  CHECK(kept_of(game({-101, 0, 0, 100, 0}, 1), rules) == 3);
  CHECK(kept_of(game({300, 0}, 0), rules) == 2);
  CHECK(kept_of(game({300}, 1) + game({0}, 1), rules) == 2);
}

TEST_CASE("the random rules keep positions with Stockfish's chances") {
  const auto kept = [](const std::string& line, const chess::FilterRules& rules) {
    return kept_of(repeated(line, kCopies), rules);
  };
  check_chance(kept(line_at(40, "0 | 1"), {.keep_one_in = 11}), 1.0 / 11);
  check_chance(kept(line_at(1, "0 | 1"), {.skip_by_ply = true}), 0.1);
  check_chance(kept(line_at(8, "0 | 1"), {.skip_by_ply = true}), 0.5);
  check_chance(kept(line_at(11, "0 | 1"), {.skip_by_ply = true}), 1);

  // At ply 64 the model has a = 115.392 and b = 47.3925, and a score of 208 is an x of 100.
  check_chance(kept(line_at(33, "208 | 1"), {.skip_by_result = true}), 0.41951);
  check_chance(kept(line_at(33, "208 | 0"), {.skip_by_result = true}), 0.01051);
  check_chance(kept(line_at(33, "208 | 0.5"), {.skip_by_result = true}), 0.56998);
}

TEST_CASE("skipping by pieces gives each number of pieces its wanted share") {
  // The spline wants 0.4 of 8 pieces, 1 of 16, and 0.7375 of 12, halfway between.
  const std::string all = line_at(40, "8 | 1", "4k3/8/8/8/8/8/PPPPPP2/4K3") +
                          line_at(40, "12 | 1", "4k3/pp6/8/8/8/8/PPPPPPPP/4K3") +
                          repeated(line_at(40, "16 | 1", "4k3/pppppp2/8/8/8/8/PPPPPPPP/4K3"), 2);
  const std::vector<chess::Position> kept =
      must(positions_in(repeated(all, kCopies), std::nullopt, {.rules = {.skip_by_pieces = true}}));
  const auto with_pieces = [&](int pieces) { return std::ranges::count(kept, pieces, &chess::Position::score); };
  check_chance(with_pieces(8), 0.025);
  check_chance(with_pieces(12), 0.025 * 0.7375 / 0.4);
  check_chance(with_pieces(16), 0.025 * 0.5 / 0.4, 2 * kCopies);
}

TEST_CASE("what is skipped depends on the seed and the epoch, and not on threads") {
  const Folder folder;
  const chess::Positions source = must(chess::open_positions({folder.write("games", games_in(chess::Format::kBinpack))},
                                                             Graph(), {.rules = {.keep_one_in = 2}}));
  const auto epochs = [&](uint64_t seed, int threads) {
    const auto batches = must(Batches::open(
        source, source->inputs(), {.batch = 1000, .shuffle = false, .seed = seed, .decode_threads = threads}));
    const std::vector<double> first = values_of(must(batches->next()).inputs.at("score"));
    return std::pair(first, values_of(must(batches->next()).inputs.at("score")));
  };
  CHECK(epochs(1, 0) == epochs(1, 3));
  CHECK(epochs(1, 0).first != epochs(1, 0).second);
  CHECK(epochs(1, 0).first != epochs(2, 0).first);
}

TEST_CASE("the parts of a mixture have the shares of their weights, whatever their sizes and formats") {
  const Folder folder;
  const auto large = folder.write("large", repeated(line_at(40, "1 | 1") + line_at(1, "1 | 1"), kCopies));
  const auto small = folder.write("small", repeated("fen 4k3/8/8/8/8/8/4P3/4K3 w\nscore 2\ne\n", 700));
  const auto open = [&](std::optional<double> first, std::optional<double> second) {
    return chess::open_mixture({{.paths = {large}, .weight = first}, {.paths = {small}, .weight = second}}, Graph(),
                               {.rules = {.min_ply = 16}});
  };
  const auto counts = [](const chess::Positions& source) {
    const std::vector<chess::Position> all = must(all_positions(source, 5));
    return std::pair(std::ranges::count(all, 1, &chess::Position::score),
                     std::ranges::count(all, 2, &chess::Position::score));
  };
  CHECK(counts(must(open({}, {}))) == std::pair<int64_t, int64_t>(kCopies, 700));
  const auto [from_large, from_small] = counts(must(open(4, 1)));
  CHECK(from_large == kCopies);
  CHECK(std::abs(from_small - kCopies / 4) < 50);

  check_error(open(1, {}), {"all parts", "or none"});
  check_error(open(1, 0), {"small", "above 0"});
  check_error(open(1, 1e9), {"small", "times an epoch"});
}

}  // namespace
}  // namespace lazuli::testing
