// Patterns for the operations that passes look for. Each has the name of the builder that it matches.
#pragma once

#include "lazuli/compiler/rewrite/graph_rewriter.h"
#include "lazuli/compiler/rewrite/pattern.h"

namespace lazuli::match {

/// These two match their operands in either order.
Pattern add(const Pattern& a, const Pattern& b);
Pattern mul(const Pattern& a, const Pattern& b);

Pattern sub(const Pattern& a, const Pattern& b);
Pattern div(const Pattern& a, const Pattern& b);
Pattern sqrt(const Pattern& x);
Pattern matmul(const Pattern& a, const Pattern& b);
Pattern equal(const Pattern& a, const Pattern& b);
Pattern not_equal(const Pattern& a, const Pattern& b);
Pattern where(const Pattern& condition, const Pattern& then, const Pattern& otherwise);

/// square(x), x * x or pow(x, 2).
Pattern square(const Pattern& x);

/// A mean along any axes.
Pattern mean(const Pattern& x);
/// The mean of each row of several elements, which keeps the last axis with size 1.
Pattern row_mean(const Pattern& x);

/// A constant without axes, which is bound to `variable`.
Pattern scalar(const Variable& variable);
/// The same, with this value.
Pattern scalar(double value);

/// `pattern`, for a tensor that nothing else uses. `rewriter` must outlive the result.
Pattern used_once(const GraphRewriter& rewriter, const Pattern& pattern);

}  // namespace lazuli::match

namespace lazuli {

namespace m = match;

/// Whether the node is a built-in `add`.
bool is_addition(const Node& node);

}  // namespace lazuli
