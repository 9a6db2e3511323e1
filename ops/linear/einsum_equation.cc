#include "lazuli/ops/linear/einsum_equation.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>

#include <algorithm>

#include "lazuli/base/status.h"
#include "lazuli/base/text.h"

namespace lazuli {
namespace {

constexpr size_t kMaxOperands = 64;

/// The letters of the last `count` axes of "...". They line up from the end, as in broadcasting.
std::string ellipsis_letters(int64_t count) { return std::string("76543210").substr(kMaxRank - count); }

/// `term` with letters in place of its "...". Returns how many that has taken.
absl::StatusOr<int64_t> spell_out(std::string& term, absl::FunctionRef<int64_t(int64_t letters)> count_unnamed) {
  const std::string given = term;
  const size_t dots = term.find("...");
  if (dots != std::string::npos) term.erase(dots, 3);
  if (!std::ranges::all_of(term, absl::ascii_isalpha))
    return invalid("%s must be letters, and at most one \"...\"", quote(given));
  const int64_t count = dots == std::string::npos ? 0 : std::max<int64_t>(count_unnamed(std::ssize(term)), 0);
  if (count > 0) term.insert(dots, ellipsis_letters(count));
  return count;
}

absl::Status add_sizes(std::map<char, Dim>& sizes, const std::string& letters, const Shape& shape) {
  if (std::ssize(letters) != shape.rank())
    return invalid("%s does not name the axes of %s", quote(letters), shape.to_string());
  for (int axis = 0; axis < shape.rank(); ++axis) {
    const Dim size = shape.dim(axis);
    const char letter = letters[axis];
    Dim& known = sizes.try_emplace(letter, size).first->second;
    if (known == 1) known = size;
    const bool is_square = size == shape.dim(static_cast<int>(letters.find(letter)));
    if (is_square && (size == known || size == 1)) continue;
    return invalid("%s is both %s and %s", absl::ascii_isalpha(letter) ? quote({&letter, 1}) : "an axis of \"...\"",
                   is_square ? known.to_string() : shape.dim(static_cast<int>(letters.find(letter))).to_string(),
                   size.to_string());
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<EinsumEquation> EinsumEquation::parse(std::string_view text, Operands operands) {
  const std::vector<std::string> sides =
      absl::StrSplit(absl::StrReplaceAll(std::string(text), {{" ", ""}}), absl::MaxSplits("->", 1));
  EinsumEquation equation = {.inputs = absl::StrSplit(sides[0], ',')};
  if (equation.inputs.size() != operands.size() || operands.size() > kMaxOperands)
    return invalid("the equation has %d terms for %d operands; the limit is %d", equation.inputs.size(),
                   operands.size(), kMaxOperands);

  int64_t unnamed = 0;
  std::map<char, int> uses;
  for (size_t i = 0; i < operands.size(); ++i) {
    const Shape& shape = operands[i].shape();
    LZ_ASSIGN_OR_RETURN(const int64_t own,
                        spell_out(equation.inputs[i], [&](int64_t named) { return shape.rank() - named; }));
    LZ_RETURN_IF_ERROR(add_sizes(equation.sizes, equation.inputs[i], shape));
    unnamed = std::max(unnamed, own);
    for (const char letter : equation.inputs[i]) ++uses[letter];
  }

  // Without an arrow, the result has the letters that stand once, in their alphabetical order.
  equation.output = sides.size() > 1 ? sides[1] : "...";
  for (const auto& [letter, count] : uses) {
    if (sides.size() == 1 && count == 1 && absl::ascii_isalpha(letter)) equation.output += letter;
  }
  LZ_RETURN_IF_ERROR(spell_out(equation.output, [&](int64_t /*named*/) { return unnamed; }).status());
  for (const char letter : equation.output) {
    if (!uses.contains(letter) || std::ranges::count(equation.output, letter) > 1)
      return invalid("%s must stand in an operand, and only once in the result", quote({&letter, 1}));
  }
  return equation;
}

Shape EinsumEquation::shape_of(std::string_view letters) const {
  Sizes shape;
  for (const char letter : letters) shape.push_back(sizes.at(letter).size());
  return Shape(shape);
}

}  // namespace lazuli
