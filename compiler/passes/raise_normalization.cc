#include "lazuli/compiler/passes/raise_normalization.h"

#include "lazuli/compiler/rewrite/operation_patterns.h"
#include "lazuli/ops/nn/epsilon.h"
#include "lazuli/ops/nn/row_norm.h"
#include "lazuli/ops/reduction/centering.h"

namespace lazuli {

absl::StatusOr<Computation> raise_normalization(const Computation& source, const CompileMode& /*mode*/) {
  // rows / sqrt(mean(rows²) + epsilon), which may be written as a multiplication by the reciprocal.
  const m::Variable rows;
  const m::Variable epsilon;
  const m::Pattern deviation = m::sqrt(m::add(m::row_mean(m::square(rows)), m::scalar(epsilon)));
  const m::Pattern normalization =
      m::Pattern::any_of({m::div(rows, deviation), m::mul(rows, m::div(m::scalar(1), deviation))});

  // If those rows are x - mean(x), it is a layer normalisation of x.
  const m::Variable x;
  const m::Pattern centered_rows = m::operation<Centered>({x, m::row_mean(x), m::Pattern::anything()});

  if (!normalization.occurs_in(source.graph)) return source;
  return GraphRewriter(source).run([&](const TensorRef& node) {
    const std::optional<m::Match> found = normalization.match(node);
    if (!found || !check_epsilon(found->number(epsilon)).ok()) return TensorRef();

    const std::optional<m::Match> centering = centered_rows.match((*found)[rows]);
    const TensorRef input = centering ? (*centering)[x] : (*found)[rows];
    return normalize_rows(input, /*centers=*/centering.has_value(), found->number(epsilon));
  });
}

}  // namespace lazuli
