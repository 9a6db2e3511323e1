// A depthwise convolution, or its gradient by the filter. Each group has one channel, so either is a sum of elementwise
// products of rows that run along the groups. A row of sums stays in registers while the terms are read in place.
#include <utility>
#include <vector>

#include "lazuli/backends/cpu/conv/routines.h"
#include "lazuli/device/kernel/convolution.h"

namespace lazuli::cpu {
namespace {

class DepthwiseRoutine final : public Routine {
 public:
  DepthwiseRoutine(const Kernel& kernel, const Primitives& simd)
      : simd_(simd), strides_(kernel), group_axis_(ConvolutionAxes(*kernel.convolution).group) {
    for (int axis = 0; axis < group_axis_; ++axis) {
      const bool is_summed = strides_(kResult, axis) == 0;
      (is_summed ? summed_axes_ : kept_axes_).push_back(axis);
    }
  }

  int64_t scratch_bytes() const override { return kListedTerms * int64_t{sizeof(ProductSum::Offsets)}; }
  double cycles_per_point() const override { return 1.0 / static_cast<double>(simd_.lanes); }

  /// The terms of every sum lie at the same offsets from its first. So this lists those offsets once, a bounded number
  /// at a time, and adds the listed terms to every sum.
  void run(const Call& call) const override {
    auto* const terms = reinterpret_cast<ProductSum::Offsets*>(call.scratch);
    const ProductSum::Offsets origin = {call.cursors[0].offset, call.cursors[1].offset};
    ProductSum sum = {
        .terms = terms, .width = call.extents[group_axis_], .accumulate = call.cursors[kResult].accumulate};

    strides_.for_each_point(call, summed_axes_, [&] {
      if (sum.count == kListedTerms) add_listed_terms(call, origin, sum);
      terms[sum.count++] = {call.cursors[0].offset - origin.a, call.cursors[1].offset - origin.b};
    });
    add_listed_terms(call, origin, sum);
  }

 private:
  /// The views are the two factors and then the result.
  static constexpr int kResult = 2;
  static constexpr int64_t kListedTerms = 256;

  /// Adds the terms that `sum` lists at each point of the result, and empties the list.
  void add_listed_terms(const Call& call, const ProductSum::Offsets& origin, ProductSum& sum) const {
    // The factors' cursors are in the middle of the walk that lists the terms, and have to return there.
    const int64_t listing_a = std::exchange(call.cursors[0].offset, origin.a);
    const int64_t listing_b = std::exchange(call.cursors[1].offset, origin.b);
    strides_.for_each_point(call, kept_axes_, [&] {
      sum.a = call.cursors[0].floats();
      sum.b = call.cursors[1].floats();
      sum.out = call.cursors[kResult].floats();
      simd_.sum_products(sum);
    });
    call.cursors[0].offset = listing_a;
    call.cursors[1].offset = listing_b;

    sum.count = 0;
    sum.accumulate = true;
  }

  const Primitives& simd_;
  Strides strides_;
  int group_axis_;
  std::vector<int> kept_axes_;
  std::vector<int> summed_axes_;
};

}  // namespace

std::unique_ptr<Routine> make_depthwise_routine(const Kernel& kernel, const Primitives& simd) {
  return std::make_unique<DepthwiseRoutine>(kernel, simd);
}

}  // namespace lazuli::cpu
