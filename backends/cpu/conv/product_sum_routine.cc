// Reduce kernels that sum the product of two views, where all three run along the last axis: a depthwise convolution
// and its gradients. A line of sums stays in registers while the terms are read in place.
#include <algorithm>

#include "lazuli/backends/cpu/conv/routines.h"

namespace lazuli::cpu {
namespace {

/// The terms that are listed, and added up, at a time.
constexpr int64_t kListedTerms = 256;

class ProductSumRoutine final : public Routine {
 public:
  ProductSumRoutine(const Kernel& kernel, const Primitives& simd)
      : simd_(simd), strides_(kernel), last_axis_(kernel.rank() - 1) {
    for (int axis = 0; axis < last_axis_; ++axis) (strides_(2, axis) == 0 ? summed_axes_ : kept_axes_).push_back(axis);
  }

  int64_t scratch_bytes() const override { return kListedTerms * int64_t{sizeof(ProductSum::Offsets)}; }
  double cycles_per_point() const override { return 1.0 / static_cast<double>(simd_.lanes); }

  void run(const Call& call) const override {
    auto* const terms = reinterpret_cast<ProductSum::Offsets*>(call.scratch);
    const ProductSum::Offsets origin = {call.cursors[0].offset, call.cursors[1].offset};
    ProductSum sum = {.terms = terms, .width = call.extents[last_axis_], .accumulate = call.cursors[2].accumulate};
    const auto add_listed = [&] {
      const auto [a, b] = std::array{call.cursors[0], call.cursors[1]};
      call.cursors[0].offset = origin.a;
      call.cursors[1].offset = origin.b;
      strides_.for_each_point(call, kept_axes_, [&] {
        sum.a = call.cursors[0].floats();
        sum.b = call.cursors[1].floats();
        sum.out = call.cursors[2].floats();
        simd_.sum_products(sum);
      });
      call.cursors[0] = a;
      call.cursors[1] = b;
      sum.count = 0;
      sum.accumulate = true;
    };
    strides_.for_each_point(call, summed_axes_, [&] {
      if (sum.count == kListedTerms) add_listed();
      terms[sum.count++] = {call.cursors[0].offset - origin.a, call.cursors[1].offset - origin.b};
    });
    add_listed();
  }

 private:
  const Primitives& simd_;
  Strides strides_;
  int last_axis_;
  std::vector<int> kept_axes_;
  std::vector<int> summed_axes_;
};

}  // namespace

bool is_product_sum(const Kernel& kernel, const Primitives& simd) {
  // With fewer axes there are no windows, and the general routine takes better care of a very long sum.
  const auto runs_along_last_axis = [](const View& view) { return view.strides.back() == 1; };
  return kernel.kind == KernelKind::kReduce && kernel.combine == Opcode::kAdd && kernel.inputs.size() == 2 &&
         kernel.formula.size() == 3 && kernel.formula[2].opcode == Opcode::kMul && kernel.rank() > 3 &&
         kernel.extents.back() >= simd.lanes && std::ranges::all_of(kernel.inputs, runs_along_last_axis) &&
         runs_along_last_axis(kernel.outputs[0]);
}

std::unique_ptr<Routine> make_product_sum_routine(const Kernel& kernel, const Primitives& simd) {
  return std::make_unique<ProductSumRoutine>(kernel, simd);
}

}  // namespace lazuli::cpu
