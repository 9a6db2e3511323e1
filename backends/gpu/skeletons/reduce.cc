// A team of threads for each element of the output. If those are too few to fill the device, each one's terms are dealt
// out into parts, and a second pass folds the parts. No atomics are involved, so the result is repeatable.
#include "lazuli/backends/gpu/kernel_text.h"
#include "lazuli/backends/gpu/skeletons/skeletons.h"

namespace lazuli::gpu {
namespace {

constexpr const char* kFold = R"(
SHARED $REAL shared[2 * GROUP_SIZE];
GLOBAL $REAL* const partial = (GLOBAL $REAL*)scratch;
const i64 parts = $PARTS, parts_to_fold = $PARTS_TO_FOLD;
const int lane = thread / $LANE_STEP % $LANES;
const i64 part = (u64)group % (u64)parts;
const i64 element = (i64)((u64)group / (u64)parts) * $TEAMS + thread / $TEAM_STEP % $TEAMS;
const bool has_element = element < $ELEMENTS;
$KEPT_COORDINATES
$REAL total = neutral_$REAL($IS_MAX);
if (has_element && parts_to_fold == 0) {
  const i64 step = parts * $LANES;
  for (i64 first = part * $LANES + lane; first < $TERMS; first += step * $IN_A_ROW) {
    const i64 end = first + step * $IN_A_ROW < $TERMS ? first + step * $IN_A_ROW : $TERMS;
    $REAL subtotal = neutral_$REAL($IS_MAX);
    for (i64 term = first; term < end; term += step) {
      $FOLDED_COORDINATES
      $WORK
      subtotal = combine_$REAL($IS_MAX, subtotal, $VALUE);
    }
    total = combine_$REAL($IS_MAX, total, subtotal);
  }
} else if (has_element) {
  for (i64 i = lane; i < parts_to_fold; i += $LANES) total = combine_$REAL($IS_MAX, total, partial[i * $ELEMENTS + element]);
}
total = fold_team_$REAL($IS_MAX, total, shared, lane, $LANES, $LANE_STEP);
if (has_element && lane == 0) {
  if (parts > 1) partial[part * $ELEMENTS + element] = total;
  else $STORE
}
)";

/// As many neighbouring threads as make a memory access efficient.
constexpr int64_t kNeighbours = 32;
/// A part has at least this many terms for each thread.
constexpr int64_t kLeastTermsOfPart = 16;

/// Neighbouring threads go along the last axis, where neighbouring memory usually is: as the lanes of one team if that
/// axis is folded, and otherwise as different teams.
int64_t choose_lanes(Count elements, Count terms, bool folds_last_axis, const Geometry& geometry) {
  const int64_t wanted = terms.batched ? geometry.group_size : lanes_for(terms.factor, geometry);
  if (folds_last_axis) return wanted;
  if (!terms.batched && terms.factor <= kTermsInARow) return 1;
  const int64_t teams = elements.batched ? kNeighbours : power_of_two(elements.factor, kNeighbours);
  return std::clamp<int64_t>(geometry.group_size / teams, 1, wanted);
}

std::string term_value(const lz_kernel& kernel) {
  const KernelText text(kernel);
  if (kernel.kind == LZ_REDUCE) return text.result(0);
  return absl::StrCat("present ? ", text.input(1, true), kernel.input_count > 2 ? " * " + text.input(2) : "",
                      " : 0.0f");
}

}  // namespace

Routine fold_routine(const lz_kernel& kernel, const Geometry& geometry) {
  const KernelText text(kernel);
  const auto is_folded = [&](int axis) { return kernel.outputs[0].strides[axis] == 0; };
  const Axes folded = text.axes_where(is_folded);
  const Axes kept = text.axes_where([&](int axis) { return !is_folded(axis); });
  const Count elements = text.count(kept);
  const Count terms = text.count(folded);
  const bool folds_last_axis = kernel.rank > 0 && is_folded(kernel.rank - 1);
  const int64_t lanes = choose_lanes(elements, terms, folds_last_axis, geometry);
  const int64_t teams = geometry.group_size / lanes;
  const bool may_split = terms.batched || terms.factor > lanes * kTermsInARow;
  const bool is_reduce = kernel.kind == LZ_REDUCE;

  const auto passes = [=](int64_t batch) {
    const int64_t groups = divide_up(elements.at(batch), teams);
    const int64_t parts =
        std::min(geometry.busy_groups() / std::max<int64_t>(groups, 1), terms.at(batch) / (lanes * kLeastTermsOfPart));
    if (!may_split || parts < 2) return Passes{{groups, {1, 0}}};
    return Passes{{groups * parts, {parts, 0}}, {groups, {1, parts}}};
  };
  return {fill(kFold, {{"$PARTS", may_split ? "setting0" : "1"},
                       {"$PARTS_TO_FOLD", may_split ? "setting1" : "0"},
                       {"$REAL", type_text(kernel.outputs[0].dtype)},
                       {"$LANES", lanes},
                       {"$LANE_STEP", folds_last_axis ? 1 : teams},
                       {"$TEAMS", teams},
                       {"$TEAM_STEP", folds_last_axis ? lanes : 1},
                       {"$ELEMENTS", elements.text()},
                       {"$TERMS", terms.text()},
                       {"$IN_A_ROW", kTermsInARow},
                       {"$IS_MAX", is_reduce && kernel.combine == LZ_MAX ? "true" : "false"},
                       {"$KEPT_COORDINATES", text.coordinates(kept, "element")},
                       {"$FOLDED_COORDINATES", text.coordinates(folded, "term")},
                       {"$WORK", is_reduce ? text.results() : text.index()},
                       {"$VALUE", term_value(kernel)},
                       {"$STORE", text.store(0, "total")}}),
          passes, may_split ? geometry.busy_groups() * teams : 0};
}

}  // namespace lazuli::gpu
