// Sums of elementwise products of rows. A row of sums stays in registers while the terms are read in place. This serves
// the gradient of a depthwise convolution by its filter, whose rows run along the groups, and any reduce kernel of that
// form, such as that of a locally connected layer.
#include <algorithm>
#include <utility>
#include <vector>

#include "lazuli/backends/cpu/elementwise/routines.h"

namespace lazuli::cpu {
namespace {

class ProductSumRoutine final : public Routine {
 public:
  ProductSumRoutine(const Kernel& kernel, const Primitives& simd, int vector_axis)
      : simd_(simd), strides_(kernel), vector_axis_(vector_axis) {
    for (int axis = 0; axis < vector_axis_; ++axis) {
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
        .terms = terms, .width = call.extents[vector_axis_], .accumulate = call.cursors[kResult].accumulate};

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
  int vector_axis_;
  std::vector<int> kept_axes_;
  std::vector<int> summed_axes_;
};

}  // namespace

bool is_product_sum(const Kernel& kernel, int64_t lanes) {
  if (kernel.kind != KernelKind::kReduce || kernel.combine != Opcode::kAdd || kernel.uses_64_bits()) return false;
  const bool multiplies_two_loads =
      kernel.inputs.size() == 2 && kernel.formula.size() == 3 && kernel.formula[2].opcode == Opcode::kMul;

  // With fewer axes the sums tend to be few and very long, and the general routine adds those up more accurately.
  if (!multiplies_two_loads || kernel.rank() <= 3 || kernel.extents.back() < lanes) return false;

  const auto has_adjacent_elements = [](const View& view) { return view.strides.back() == 1; };
  return std::ranges::all_of(kernel.inputs, has_adjacent_elements) && has_adjacent_elements(kernel.outputs[0]);
}

std::unique_ptr<Routine> make_product_sum_routine(const Kernel& kernel, const Primitives& simd, int vector_axis) {
  return std::make_unique<ProductSumRoutine>(kernel, simd, vector_axis);
}

}  // namespace lazuli::cpu
