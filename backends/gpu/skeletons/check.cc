// Check kernels. Each thread goes through its share of the elements, and notes the first bad one. The thread with the
// first of its group writes that group's Finding, and raises the flag. status_layout.h describes both.
#include "lazuli/backends/gpu/codegen/status_layout.h"
#include "lazuli/backends/gpu/skeletons/skeletons.h"

namespace lazuli::gpu {
namespace {

constexpr const char* kCheck = R"(
$PREPARE
const idx points = $IS_NEEDED ? $POINTS : 0;
idx first = points;
$TYPE culprit = 0;
for (idx point = (group * GROUP_SIZE + thread) * $WIDTH; point < points; point += $GROUPS * GROUP_SIZE * $WIDTH) {
  $COORDINATES
  $FETCH
  EACH(e, $WIDTH) {
    const $TYPE value = $ELEMENT;
    if (!($IS_GOOD) && first == points) {
      first = point + e;
      culprit = value;
    }
  }
}
const idx first_of_group = -reduce_team_idx(true, -first, team_memory, GROUP_SIZE, 1);
if (first < points && first == first_of_group) {
  GLOBAL i64* const finding = status + 2 * ($FIRST_FINDING + $GROUP);
  const i64 place = $EARLIER_POINTS + first + 1;
  if (finding[0] == 0 || finding[0] > place) {
    finding[0] = place;
    *(GLOBAL $TYPE*)(finding + 1) = culprit;
    ATOMIC_OR((GLOBAL unsigned*)status, 1u);
  }
})";

/// As one row if the rows have no gaps, since a vector may then span them.
KernelText with_longest_rows(const KernelText& text) {
  LoopNest nest = text.nest();
  if (nest.is_evenly_spaced(0, nest.all_axes())) {
    nest.extents = {nest.extents[0] * nest.extents[1]};
    nest.views[0].strides[0] = nest.views[0].strides[1];
  }
  return KernelText(nest, text.context(), text.tile()).with_vectors(nest.rank() - 1);
}

}  // namespace

Routine check_routine(const KernelText& original, const CheckedGradient& gradient) {
  const KernelText text = gradient.sum.empty() ? with_longest_rows(original) : original;
  const lz_kernel& kernel = text.kernel();
  const Count points = text.nest().count(text.nest().all_axes());
  const bool is_chained = text.tile() > 0;
  const int64_t max_groups = is_chained ? 1 : count_findings(kernel);
  const auto groups = [=](int64_t batch) {
    return std::min(divide_up(points(batch), kMinElementsOfCheck), max_groups);
  };

  const std::string is_good =
      kernel.kind == LZ_CHECK_FINITE
          ? "fabs(value) < " + constant_text(kernel.fill, text.dtype(0))
          : "value >= -1 && value <= " + text.size(std::min<int64_t>(kernel.index_limit - 1, INT32_MAX));
  const std::string body =
      fill(kCheck, {{"$PREPARE", gradient.prepare},
                    {"$IS_NEEDED", gradient.is_needed},
                    {"$POINTS", points.text()},
                    {"$TYPE", type_text(text.dtype(0))},
                    {"$WIDTH", text.width()},
                    {"$GROUPS", is_chained ? "1" : text.context().add_setting(groups)},
                    {"$COORDINATES", text.coordinates(text.nest().all_axes(), "point")},
                    {"$FETCH", gradient.sum + text.fetch(0)},
                    {"$ELEMENT", text.input(0)},
                    {"$IS_GOOD", is_good},
                    {"$FIRST_FINDING", text.size(text.context().first_findings[kernel.check])},
                    {"$GROUP", is_chained ? "chain_group" : "group"},
                    {"$EARLIER_POINTS", is_chained ? "(i64)first_slice * " + text.size(points.factor) : "(i64)0"}});
  return {{text.with_pointers(body), groups, text.bytes()}};
}

}  // namespace lazuli::gpu
