// Reduce kernels. SpMM and SDDMM are reductions too, over the slots or the width, whose terms are read through an
// index.
//
// A team of threads computes each element of the output, and the terms are dealt out to its lanes. If the elements are
// too few to fill the device, the terms of each are split into parts, and there are two passes:
//
//     pass      setting0 (parts)   setting1 (parts_to_combine)
//     only      1                  0     reduces all terms into the output
//     first     n                  0     reduces each part into scratch memory, as partial[part, element]
//     second    1                  n     reduces the parts into the output
//
// No atomics are involved, so the result is repeatable.
#include "lazuli/backends/gpu/codegen/kernel_text.h"
#include "lazuli/backends/gpu/codegen/skeletons.h"

namespace lazuli::gpu {
namespace {

constexpr const char* kReduceSkeleton = R"(
SHARED $REAL shared[2 * GROUP_SIZE];
GLOBAL $REAL* const partial = (GLOBAL $REAL*)scratch;
const i64 parts = $PARTS, parts_to_combine = $PARTS_TO_COMBINE;
const int lane = thread / $LANE_STEP % $LANES;
const i64 part = (u64)group % (u64)parts;
const i64 element = (i64)((u64)group / (u64)parts) * $TEAMS + thread / $TEAM_STEP % $TEAMS;
const bool has_element = element < $ELEMENTS;
$KEPT_COORDINATES
$REAL total = identity_$REAL($IS_MAX);
if (has_element && parts_to_combine == 0) {
  const i64 step = parts * $LANES;
  for (i64 first = part * $LANES + lane; first < $TERMS; first += step * $SERIAL_TERMS) {
    const i64 end = first + step * $SERIAL_TERMS < $TERMS ? first + step * $SERIAL_TERMS : $TERMS;
    $REAL subtotal = identity_$REAL($IS_MAX);
    for (i64 term = first; term < end; term += step) {
      $REDUCED_COORDINATES
      $WORK
      subtotal = combine_$REAL($IS_MAX, subtotal, $VALUE);
    }
    total = combine_$REAL($IS_MAX, total, subtotal);
  }
} else if (has_element) {
  for (i64 i = lane; i < parts_to_combine; i += $LANES) total = combine_$REAL($IS_MAX, total, partial[i * $ELEMENTS + element]);
}
total = reduce_team_$REAL($IS_MAX, total, shared, lane, $LANES, $LANE_STEP);
if (has_element && lane == 0) {
  if (parts > 1) partial[part * $ELEMENTS + element] = total;
  else $STORE
}
)";

/// As many neighbouring threads as make a memory access efficient.
constexpr int64_t kNeighbours = 32;
/// A part has at least this many terms for each thread.
constexpr int64_t kMinTermsOfPart = 16;

/// Neighbouring threads go along the last axis, where neighbouring memory usually is: as the lanes of one team if that
/// axis is reduced, and otherwise as different teams.
int64_t choose_lanes(Count elements, Count terms, bool reduces_last_axis, const Geometry& geometry) {
  const int64_t wanted = terms.batched ? geometry.group_size : lanes_for(terms.factor, geometry);
  if (reduces_last_axis) return wanted;
  if (!terms.batched && terms.factor <= kMaxSerialTerms) return 1;

  // Leave room in the group for enough teams to read neighbouring elements together.
  const int64_t teams = elements.batched ? kNeighbours : power_of_two(elements.factor, kNeighbours);
  return std::clamp<int64_t>(geometry.group_size / teams, 1, wanted);
}

/// The expression of one term. In the sparse kernels it is a table element, times a value or a dense element.
std::string term_value(const lz_kernel& kernel) {
  const KernelText text(kernel);
  if (kernel.kind == LZ_REDUCE) return text.result(0);
  return absl::StrCat("present ? ", text.input(1, true), kernel.input_count > 2 ? " * " + text.input(2) : "",
                      " : 0.0f");
}

}  // namespace

Routine reduce_routine(const lz_kernel& kernel, const Geometry& geometry) {
  const KernelText text(kernel);
  const auto is_reduced = [&](int axis) { return kernel.outputs[0].strides[axis] == 0; };
  const Axes reduced = text.axes_where(is_reduced);
  const Axes kept = text.axes_where([&](int axis) { return !is_reduced(axis); });
  const Count elements = text.count(kept);
  const Count terms = text.count(reduced);

  const bool reduces_last_axis = kernel.rank > 0 && is_reduced(kernel.rank - 1);
  const int64_t lanes = choose_lanes(elements, terms, reduces_last_axis, geometry);
  const int64_t teams = geometry.group_size / lanes;
  const bool may_split = terms.batched || terms.factor > lanes * kMaxSerialTerms;
  const bool has_formula = kernel.kind == LZ_REDUCE;

  const auto passes = [=](int64_t batch) {
    const int64_t groups = divide_up(elements.at(batch), teams);
    const int64_t parts_to_fill_device = geometry.busy_groups() / std::max<int64_t>(groups, 1);
    const int64_t parts = std::min(parts_to_fill_device, terms.at(batch) / (lanes * kMinTermsOfPart));
    if (!may_split || parts < 2) return Passes{{groups, {1, 0}}};
    return Passes{{groups * parts, {parts, 0}}, {groups, {1, parts}}};
  };
  const std::string body =
      fill(kReduceSkeleton, {{"$PARTS", may_split ? "setting0" : "1"},
                             {"$PARTS_TO_COMBINE", may_split ? "setting1" : "0"},
                             {"$REAL", type_text(dtype_of(kernel.outputs[0]))},
                             {"$LANES", lanes},
                             {"$LANE_STEP", reduces_last_axis ? 1 : teams},
                             {"$TEAMS", teams},
                             {"$TEAM_STEP", reduces_last_axis ? lanes : 1},
                             {"$ELEMENTS", elements.text()},
                             {"$TERMS", terms.text()},
                             {"$SERIAL_TERMS", kMaxSerialTerms},
                             {"$IS_MAX", has_formula && kernel.combine == LZ_MAX ? "true" : "false"},
                             {"$KEPT_COORDINATES", text.coordinates(kept, "element")},
                             {"$REDUCED_COORDINATES", text.coordinates(reduced, "term")},
                             {"$WORK", has_formula ? text.results() : text.index()},
                             {"$VALUE", term_value(kernel)},
                             {"$STORE", text.store(0, "total")}});
  return {.body = body, .passes = passes, .scratch_floats = may_split ? geometry.busy_groups() * teams : 0};
}

}  // namespace lazuli::gpu
