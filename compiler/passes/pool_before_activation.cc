#include "lazuli/compiler/passes/pool_before_activation.h"

#include "lazuli/compiler/rewrite/operation_patterns.h"
#include "lazuli/ops/elementwise/unary.h"
#include "lazuli/ops/nn/composites.h"

namespace lazuli {

absl::StatusOr<Computation> pool_before_activation(const Computation& source, const CompileMode& /*mode*/) {
  if (!source.contains<Pool>()) return source;

  GraphRewriter rewriter(source);
  const m::Variable x;
  const m::Variable activated;
  const m::Pattern activation =
      m::Pattern::any_of({m::operation<Unary>(UnaryKind::kRelu, {x}), m::operation<Unary>(UnaryKind::kCrelu, {x}),
                          m::operation<Unary>(UnaryKind::kClamp, {x})});
  const m::Pattern pool = m::operation<Pool>(ReduceKind::kMax, {m::used_once(rewriter, activation.as(activated))});

  return rewriter.run([&](const TensorRef& node) {
    const std::optional<m::Match> found = pool.match(node);
    if (!found) return TensorRef();
    const TensorRef pooled = with_inputs(node, {(*found)[x]});
    return with_inputs((*found)[activated], {pooled});
  });
}

}  // namespace lazuli
