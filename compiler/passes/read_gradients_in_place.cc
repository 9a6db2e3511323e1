#include "lazuli/compiler/passes/read_gradients_in_place.h"

#include "lazuli/compiler/rewrite/operation_patterns.h"
#include "lazuli/device/tensor/shape_rules.h"
#include "lazuli/ops/elementwise/pairwise_mul.h"
#include "lazuli/ops/shape/concat.h"

namespace lazuli {
namespace {

bool slices_last_axis(const TensorRef& part) {
  const Slice& cut = *operation_as<Slice>(part);
  return from_front(cut.axis(), part.shape()) == part.shape().rank() - 1 && cut.start() >= 0;
}

}  // namespace

absl::StatusOr<Computation> read_gradients_in_place(const Computation& source, const CompileMode& /*mode*/) {
  if (!source.contains<PairwiseMulBackward>()) return source;

  const m::Variable x;
  const m::Variable whole;
  const m::Variable part;
  const m::Pattern backward =
      m::operation<PairwiseMulBackward>({x, m::operation<Slice>({whole}).where(slices_last_axis).as(part)});

  return GraphRewriter(source).run([&](const TensorRef& node) {
    const std::optional<m::Match> found = backward.match(node);
    if (!found) return TensorRef();
    const int64_t offset = operation_as<Slice>((*found)[part])->start();
    return add_builtin(std::make_shared<PairwiseMulBackward>(offset), {(*found)[x], (*found)[whole]}, /*gradient=*/{});
  });
}

}  // namespace lazuli
