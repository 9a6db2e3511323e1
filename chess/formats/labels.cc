#include "lazuli/chess/formats/labels.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/strip.h>

#include <algorithm>
#include <optional>

#include "lazuli/chess/formats/lines.h"

namespace lazuli::chess {
namespace {

/// Undoes what a spreadsheet or a word processor may have made of a label.
std::string in_plain_spelling(absl::string_view text) {
  return absl::AsciiStrToLower(
      absl::StrReplaceAll(text, {{"−", "-"}, {"–", "-"}, {"½", "1/2"}, {",", "."}, {"\u00A0", ""}, {" ", ""}}));
}

/// The score of a mate in `moves`, for the side that gives it.
int mate_score(int moves, bool is_given_by_mover) {
  constexpr int kMate = 32000;
  constexpr int kMaxPlies = 245;  // Any further off, the score would no longer be that of a mate.
  return kMate - std::clamp(2 * std::min(moves, kMaxPlies) - (is_given_by_mover ? 1 : 0), 0, kMaxPlies);
}

/// `is_movers` says whether the text is from the mover's side, as the result then is too.
std::optional<int> score_in(absl::string_view text, bool is_movers) {
  int number = 0;
  if (absl::SimpleAtoi(text, &number)) return number;

  const std::string plain = in_plain_spelling(text);
  text = plain;
  bool is_negative = absl::ConsumePrefix(&text, "-");
  const bool has_sign = is_negative || absl::ConsumePrefix(&text, "+");
  const bool is_mate =
      absl::ConsumePrefix(&text, "#") || absl::ConsumePrefix(&text, "mate") || absl::ConsumePrefix(&text, "m");
  if (!has_sign && (is_mate || absl::ConsumePrefix(&text, "cp"))) {
    is_negative = absl::ConsumePrefix(&text, "-");
    if (!is_negative) absl::ConsumePrefix(&text, "+");
  }

  // A table of floats writes 35 as 35.0. With more zeros it might be in pawns, or have a mark for the thousands.
  absl::ConsumeSuffix(&text, ".0");
  if (text.empty() || !absl::ascii_isdigit(text[0]) || !absl::SimpleAtoi(text, &number)) return std::nullopt;
  if (!is_mate) return is_negative ? -number : number;

  // After a mate in 0, the side to move has lost, whatever the sign.
  if (number == 0) is_negative = is_movers;
  const int score = mate_score(number, /*is_given_by_mover=*/is_movers != is_negative);
  return is_negative ? -score : score;
}

/// In half points.
std::optional<int> result_in(absl::string_view text) {
  if (text == "1/2" || text == "1/2-1/2" || text == "0.5-0.5") return 1;
  if (text == "1-0" || text == "0-1") return text == "1-0" ? 2 : 0;

  // "0." is refused, since it could be what is left of 0.0 or of 0.5 in a file that was cut off.
  double points = 0;
  if (absl::EndsWith(text, ".") || !absl::SimpleAtod(text, &points)) return std::nullopt;
  return points == 0 || points == 0.5 || points == 1 ? std::optional(static_cast<int>(2 * points)) : std::nullopt;
}

}  // namespace

absl::Status read_score(absl::string_view text, Side side, Position& position) {
  const bool is_movers = side == Side::kMover || !position.black_to_move;
  const std::optional<int> score = score_in(text, is_movers);
  if (!score || *score < -INT16_MAX || *score > INT16_MAX) {
    return invalid("the score must be a whole number of centipawns within ±%d, or a mate such as #-3, not %s",
                   INT16_MAX, quote_start(text));
  }
  position.score = static_cast<int16_t>(is_movers ? *score : -*score);
  position.has_score = true;
  return absl::OkStatus();
}

absl::Status read_result(absl::string_view text, Position& position) {
  const bool is_wrapped =
      text.size() > 2 && ((text.front() == '[' && text.back() == ']') || (text.front() == '"' && text.back() == '"'));
  const absl::string_view bare = is_wrapped ? text.substr(1, text.size() - 2) : text;
  std::optional<int> result = result_in(bare);
  if (!result) result = result_in(in_plain_spelling(bare));
  if (!result) return invalid("the result must be 1.0, 0.5 or 0.0, or 1-0, 1/2-1/2 or 0-1, not %s", quote_start(text));
  position.result = position.black_to_move ? 2 - *result : *result;
  position.has_result = true;
  return absl::OkStatus();
}

}  // namespace lazuli::chess
