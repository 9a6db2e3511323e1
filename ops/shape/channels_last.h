// Inside the compiled graph, images have their channels last, so that vectors run along the channels. A layer's rewrite
// rule turns its input that way and its result back. The next layer finds the result before it was turned back, and
// the operations between the two leave it so.
#pragma once

#include "lazuli/graph/rewrite.h"

namespace lazuli {

/// [n, c, ...] as [n, ..., c].
TensorRef channels_last(const TensorRef& x);
/// The reverse.
TensorRef channels_first(const TensorRef& x);

/// Whether channels_first made `x`, so that channels_last costs nothing.
bool lies_channels_last(const TensorRef& x);
/// Where channels_last puts an axis.
int axis_with_channels_last(int axis, int rank);

/// For work along single axes, which can be done in whichever layout `x` has.
class AsItLies {
 public:
  explicit AsItLies(const TensorRef& x)
      : is_turned_(lies_channels_last(x)), tensor_(is_turned_ ? channels_last(x) : x) {}

  const TensorRef& tensor() const { return tensor_; }
  /// Where an axis of x is in tensor().
  int axis(int of_x) const { return is_turned_ ? axis_with_channels_last(of_x, tensor_.shape().rank()) : of_x; }
  /// A result, back in x's order.
  TensorRef restore(const TensorRef& result) const { return is_turned_ ? channels_first(result) : result; }

 private:
  bool is_turned_;
  TensorRef tensor_;
};

/// add_node for an operation that works point by point on inputs that broadcast, and so in any layout. Its own
/// rewrite rule, if it has one, comes first.
TensorRef add_elementwise(Operation operation, absl::Span<const Arg> inputs);

}  // namespace lazuli
