// A small matcher for trees of operations. A pattern is written like the expression that it finds:
//
//   const m::Variable x, epsilon;
//   const m::Pattern root_mean_square = m::sqrt(m::add(m::row_mean(m::square(x)), m::scalar(epsilon)));
//   if (const std::optional<m::Match> found = root_mean_square.match(node)) use((*found)[x], found->number(epsilon));
//
// operation_patterns.h has the patterns of particular operations.
#pragma once

#include <functional>
#include <optional>
#include <utility>
#include <vector>

#include "lazuli/graph/graph_data.h"

namespace lazuli::match {

/// Stands for any tensor, and for the same one wherever it appears in a pattern. It must outlive its patterns.
class Variable {
 public:
  Variable() = default;
  Variable(const Variable&) = delete;
  Variable& operator=(const Variable&) = delete;
};

/// The tensors that the variables of a pattern have matched.
class Match {
 public:
  /// Not valid if the variable is only in an alternative that did not match.
  TensorRef operator[](const Variable& variable) const;
  /// The value of a variable that has matched a constant.
  double number(const Variable& variable) const;

 private:
  friend class Pattern;

  std::vector<std::pair<const Variable*, TensorRef>> bindings_;
};

class Pattern {
 public:
  using Condition = std::function<bool(const TensorRef& tensor)>;

  Pattern(const Variable& variable);  // NOLINT(google-explicit-constructor)
  /// A node that meets `condition`, and whose inputs match `inputs` one by one.
  Pattern(Condition condition, std::vector<Pattern> inputs);

  /// Any tensor.
  static Pattern anything();
  /// The first of `alternatives` with which the whole pattern matches.
  static Pattern any_of(std::vector<Pattern> alternatives);

  /// This pattern, for a tensor that also meets `condition`.
  Pattern where(Condition condition) const;
  /// This pattern, with its own tensor bound to `variable`.
  Pattern as(const Variable& variable) const;

  std::optional<Match> match(const TensorRef& tensor) const;
  /// Whether any node of `graph` matches, be it live or dead.
  bool occurs_in(const Graph& graph) const;

 private:
  using Matches = std::vector<Match>;
  /// Gives every way in which a tensor matches, beyond what is bound so far. Keeping them all is what lets a later
  /// part of the pattern decide between the alternatives of an earlier one.
  using Matcher = std::function<Matches(const TensorRef& tensor, const Match& so_far)>;

  explicit Pattern(Matcher matcher) : matcher_(std::move(matcher)) {}

  /// The ways in which `tensor` extends any of `earlier`.
  Matches extend(const Matches& earlier, const TensorRef& tensor) const;

  Matcher matcher_;
};

/// A node whose operation is a T.
template <typename T>
Pattern operation(std::vector<Pattern> inputs) {
  return {[](const TensorRef& tensor) { return operation_as<T>(tensor) != nullptr; }, std::move(inputs)};
}

/// A node whose operation is a T of this kind(), as Unary and Binary have one.
template <typename T, typename Kind>
Pattern operation(Kind kind, std::vector<Pattern> inputs) {
  const auto is_of_kind = [kind](const TensorRef& tensor) {
    const T* const found = operation_as<T>(tensor);
    return found != nullptr && found->kind() == kind;
  };
  return {is_of_kind, std::move(inputs)};
}

}  // namespace lazuli::match
