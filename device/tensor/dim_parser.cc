// Reads the text of a Dim, by recursive descent:
//
//     sum     = ["-"] product {("+" | "-") product}
//     product = factor {("*" | "/") factor}
//     factor  = number | name | "'" name "'" | "(" sum ")" | ("min" | "max") "(" sum "," sum ")"
#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>

#include <algorithm>

#include "lazuli/base/status.h"
#include "lazuli/base/text.h"
#include "lazuli/device/tensor/dim.h"

namespace lazuli {
namespace {

class DimParser {
 public:
  using Finder = absl::FunctionRef<std::optional<Dim>(std::string_view name)>;

  DimParser(std::string_view text, Finder find) : rest_(text), find_(find) {}

  absl::StatusOr<Dim> whole() {
    LZ_ASSIGN_OR_RETURN(const Dim result, sum());
    skip_spaces();
    if (rest_.empty()) return result;
    return unexpected();
  }

 private:
  absl::StatusOr<Dim> sum() {
    Dim total = 0;
    for (int sign = take('-') ? -1 : 1; sign != 0; sign = take('+') ? 1 : (take('-') ? -1 : 0)) {
      LZ_ASSIGN_OR_RETURN(const Dim term, product());
      total = total + term * sign;
    }
    return total;
  }

  absl::StatusOr<Dim> product() {
    LZ_ASSIGN_OR_RETURN(Dim total, factor());
    while (true) {
      const bool divides = take('/');
      const bool takes_rest = !divides && take('%');
      if (!divides && !takes_rest && !take('*')) return total;
      LZ_ASSIGN_OR_RETURN(const Dim next, factor());
      total = divides ? total / next : (takes_rest ? total % next : total * next);
    }
  }

  absl::StatusOr<Dim> factor() {
    if (take('(')) return sum_before(')');
    if (take('\'')) return quoted_name();

    const auto is_in_word = [](char letter) { return absl::ascii_isalnum(letter) || letter == '_'; };
    const std::string word(rest_.begin(), std::ranges::find_if_not(rest_, is_in_word));
    if (word.empty()) return unexpected();
    rest_.remove_prefix(word.size());
    if (int64_t number = 0; absl::SimpleAtoi(word, &number)) return Dim(number);
    if ((word != "min" && word != "max") || !take('(')) return named(word);

    LZ_ASSIGN_OR_RETURN(const Dim a, sum_before(','));
    LZ_ASSIGN_OR_RETURN(const Dim b, sum_before(')'));
    return word == "min" ? min(a, b) : max(a, b);
  }

  absl::StatusOr<Dim> sum_before(char end) {
    LZ_ASSIGN_OR_RETURN(const Dim result, sum());
    if (take(end)) return result;
    return unexpected();
  }

  /// Within the quotes, two stand for one.
  absl::StatusOr<Dim> quoted_name() {
    std::string name;
    while (true) {
      const size_t end = rest_.find('\'');
      if (end == std::string_view::npos) return invalid("a quote is not closed");
      name += rest_.substr(0, end);
      rest_.remove_prefix(end + 1);
      if (!rest_.starts_with('\'')) return named(name);
      name += '\'';
      rest_.remove_prefix(1);
    }
  }

  absl::StatusOr<Dim> named(const std::string& name) const {
    if (const std::optional<Dim> found = find_(name)) return *found;
    return invalid("no input has a dimension %s", quote(name));
  }

  void skip_spaces() { rest_.remove_prefix(std::min(rest_.find_first_not_of(' '), rest_.size())); }

  bool take(char symbol) {
    skip_spaces();
    if (!rest_.starts_with(symbol)) return false;
    rest_.remove_prefix(1);
    return true;
  }

  absl::Status unexpected() const {
    return rest_.empty() ? invalid("it ends too early") : invalid("it cannot go on with %s", quote(rest_));
  }

  std::string_view rest_;
  Finder find_;
};

}  // namespace

absl::StatusOr<Dim> parse_dim(std::string_view text,
                              absl::FunctionRef<std::optional<Dim>(std::string_view name)> find) {
  // The limit also bounds the depth of the recursion.
  constexpr size_t kMaxText = 1000;
  if (text.size() > kMaxText) return invalid("a size has %d characters, and the limit is %d", text.size(), kMaxText);

  absl::StatusOr<Dim> parsed = DimParser(text, find).whole();
  if (parsed.ok()) return parsed;
  // A name by itself needs no quotes.
  if (const std::optional<Dim> found = find(text)) return *found;
  return within("the size " + quote(text), parsed.status());
}

}  // namespace lazuli
