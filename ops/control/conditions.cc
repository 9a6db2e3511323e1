#include "lazuli/ops/control/conditions.h"

#include <cmath>

#include "lazuli/ops/elementwise/check_finite.h"
#include "lazuli/ops/elementwise/compare.h"
#include "lazuli/ops/shape/reshape.h"

namespace lazuli {

TensorRef is_true(const Arg& condition) { return reshape({not_equal(condition, 0), condition.caller()}, {}); }

TensorRef unless(const TensorRef& failed, const std::string& message, const TensorRef& x) {
  return where(check_finite(where(failed, NAN, 1), message + '.'), x, x);
}

}  // namespace lazuli
