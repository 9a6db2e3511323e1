// What decompose-kernels works with: writing several kernels in place of one.
#pragma once

#include <absl/functional/function_ref.h>

#include <span>
#include <vector>

#include "lazuli/device/kernel/plan.h"
#include "lazuli/device/kernel/scalar.h"

namespace lazuli {

/// Appends kernels that work for the same steps as `original`. All views run over its domain.
class Rewriter {
 public:
  using Axes = absl::InlinedVector<int, 4>;
  using Body = absl::FunctionRef<Scalar(std::span<const Scalar> inputs)>;

  Rewriter(Plan& plan, const Kernel& original, std::vector<Kernel>& kernels)
      : plan_(plan), original_(original), kernels_(kernels) {}

  const Kernel& original() const { return original_; }

  /// A new tensor with these `axes` of the domain, in this order. The batch, if it is among them, must be first.
  View temporary(DType dtype, const Axes& axes);
  /// A kernel over the domain, with the original's settings and no formula.
  Kernel like_original(KernelKind kind, std::vector<View> inputs, const View& output) const;
  Kernel with_formula(KernelKind kind, const std::vector<View>& inputs, const View& output, Body body) const;
  /// Appends a map over `axes` alone.
  void copy(const View& from, const View& to, const Axes& axes);
  void append(Kernel kernel);

 private:
  Plan& plan_;
  const Kernel& original_;
  std::vector<Kernel>& kernels_;
};

}  // namespace lazuli
