// Reduce kernels. SpMM and SDDMM are reductions too, over the slots or the width, whose terms are read through an
// index. So is a matmul or a convolution that is too thin for tiles, such as a depthwise one.
//
// If the results are too few to fill the device, the terms of each are split into parts, which a second pass combines.
#include <algorithm>

#include "lazuli/backends/gpu/skeletons/skeletons.h"
#include "lazuli/backends/gpu/skeletons/team_sum.h"
#include "lazuli/base/format.h"

namespace lazuli::gpu {
namespace {

/// A part has at least this many terms for each thread.
constexpr int64_t kMinTermsOfPart = 16;
/// The slots of an SpMM are few enough for one thread.
constexpr int64_t kMaxSlotsOfThread = 256;

/// The axis that neighbouring threads should go along. It is the last in which the inputs' elements are adjacent, or at
/// least those of most.
int choose_fast_axis(const LoopNest& nest) {
  if (!nest.is_contraction()) return nest.rank() - 1;
  int best = -1;
  int best_score = INT32_MIN;
  for (const int axis : nest.all_axes()) {
    int score = nest.extents[axis] > 1 ? 0 : -8;
    for (const int view : {0, 1}) {
      const int64_t stride = nest.views[view].strides[axis];
      if (stride != 0) score += stride == 1 ? 1 : -2;
    }
    if (score < best_score) continue;
    best = axis;
    best_score = score;
  }
  return best;
}

Axes with_last(Axes axes, int last) {
  std::ranges::stable_partition(axes, [&](int axis) { return axis != last; });
  return axes;
}

int64_t choose_lanes(const KernelText& text, const TeamSum& sum, Count terms) {
  const int64_t group_size = text.geometry().group_size;
  const Count elements = text.nest().count(sum.kept);
  const int64_t term_width = sum.runs_along_terms ? text.width() : 1;
  const int64_t result_width = text.width() / term_width;
  const auto lanes_for = [&](int64_t count) { return power_of_two(divide_up(count, 4), group_size); };

  if (text.tile() > 0) {
    // Lanes take the threads that the tile's results leave idle.
    const int64_t spare = group_size / power_of_two(elements(text.tile()) / result_width, group_size);
    const int64_t wanted = lanes_for(terms(text.tile()));
    if (sum.runs_along_terms) return std::min(wanted, std::max(spare, kNeighbours));
    return terms(text.tile()) <= kMaxSerialTerms ? 1 : std::min(wanted, spare);
  }

  const int64_t wanted = terms.batched ? group_size : lanes_for(terms.factor / term_width);
  if (sum.runs_along_terms) return std::max(wanted, std::min(lanes_for(terms.factor), kNeighbours));
  const int64_t few_terms = text.nest().kind == KernelKind::kSpmm ? kMaxSlotsOfThread : kMaxSerialTerms;
  if (!terms.batched && terms.factor <= few_terms) return 1;

  // Leave room in the group for enough teams to read neighbouring elements together.
  const int64_t teams = elements.batched ? kNeighbours : power_of_two(elements.factor / result_width, kNeighbours);
  return std::clamp<int64_t>(group_size / teams, 1, wanted);
}

std::string add_term(const KernelText& text, const TeamSum& sum) {
  const LoopNest& nest = text.nest();
  if (nest.kind == KernelKind::kReduce) {
    const int32_t result = text.kernel().results[0];
    return text.with_values({&result, 1}, sum.combine(KernelText::value(result)));
  }

  if (nest.is_contraction()) {
    const std::string product =
        absl::StrCat("subtotal[e] = fma(", text.input(0), ", ", text.input(1), ", subtotal[e]);");
    const std::string has_both = formatted("if (%s && %s) ", text.is_inside(0), text.is_inside(1));
    return text.fetch(0, text.is_inside(0)) + text.fetch(1, text.is_inside(1)) +
           text.for_each_element((nest.leaves_out_products() ? has_both : "") + product);
  }

  // A table's element, times a value or a dense element. Both are 0 if the index is absent.
  const bool has_factor = nest.input_count > 2;
  return text.index() + text.fetch(1, "present") + (has_factor ? text.fetch(2, "present") : "") +
         text.for_each_element(sum.combine(text.input(1) + (has_factor ? " * " + text.input(2) : "")));
}

}  // namespace

Routine reduce_routine(const KernelText& scalar_text) {
  const LoopNest& nest = scalar_text.nest();
  const int fast_axis = choose_fast_axis(nest);
  const KernelText text = scalar_text.with_vectors(fast_axis);
  const Axes reduced = with_last(nest.reduced_axes(), fast_axis);
  const Count terms = nest.count(reduced);

  TeamSum sum = {.kept = with_last(nest.kept_axes(), fast_axis),
                 .dtype = text.sum_type(),
                 .is_max = nest.kind == KernelKind::kReduce && text.kernel().combine == LZ_MAX,
                 .runs_along_terms = !reduced.empty() && reduced.back() == fast_axis,
                 .terms = terms.text()};
  sum.lanes = choose_lanes(text, sum, terms);
  const int64_t terms_of_step = sum.lanes * (sum.runs_along_terms ? text.width() : 1);
  sum.is_long = (terms.batched && text.tile() == 0) || terms(text.tile()) > terms_of_step * kMaxSerialTerms;
  sum.add_term = text.coordinates(reduced, "term") + add_term(text, sum);

  const KernelText result_text = sum.runs_along_terms ? scalar_text : text;
  sum.store = store_total(result_text);
  const PerBatch groups = sum.groups(text);
  if (!sum.is_long || text.tile() > 0) return {{text.with_pointers(sum.body(text)), groups, text.bytes()}};

  const auto parts = [=, busy_groups = text.geometry().busy_groups()](int64_t batch) {
    const int64_t parts_to_fill_device = busy_groups / std::max<int64_t>(groups(batch), 1);
    const int64_t count = std::min(parts_to_fill_device, terms(batch) / (terms_of_step * kMinTermsOfPart));
    return count < 2 ? 0 : count;
  };
  const PartialSums partial(text, sum.kept, parts, sum.is_max);
  sum.parts = formatted("(%s > 0 ? %s : 1)", partial.parts(), partial.parts());
  sum.store = formatted("if (parts > 1) {\n%s} else {\n%s}", partial.store(result_text.width()), sum.store);
  return {
      {text.with_pointers(sum.body(text)),
       [=](int64_t batch) { return groups(batch) * std::max<int64_t>(parts(batch), 1); }, partial.bytes_of_kernel()},
      partial.combining_pass(/*round=*/1)};
}

}  // namespace lazuli::gpu
