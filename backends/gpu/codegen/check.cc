// Check kernels. Each thread goes through its share of the elements, and notes the first bad one. The thread with the
// first of its group writes that group's Finding, and raises the flag. status_layout.h describes both.
//
// setting0 is the number of groups, and setting1 the place of this check's first finding.
#include "lazuli/backends/gpu/codegen/kernel_text.h"
#include "lazuli/backends/gpu/codegen/skeletons.h"
#include "lazuli/backends/gpu/codegen/status_layout.h"

namespace lazuli::gpu {
namespace {

constexpr const char* kCheck = R"(
SHARED i64 firsts[GROUP_SIZE];
const i64 points = $POINTS, groups = setting0;
i64 first = points;
$TYPE culprit = 0;
for (i64 point = group * GROUP_SIZE + thread; point < points; point += groups * GROUP_SIZE) {
  $COORDINATES
  const $TYPE value = $ELEMENT;
  if (!($IS_GOOD) && point < first) {
    first = point;
    culprit = value;
  }
}
firsts[thread] = first;
BARRIER();
bool reports = first < points;
for (int i = 0; reports && i < GROUP_SIZE; ++i) reports = firsts[i] >= first;
GLOBAL i64* const finding = status + 2 * (setting1 + group);
if (reports && (finding[0] == 0 || finding[0] > first + 1)) {
  finding[0] = first + 1;
  *(GLOBAL $TYPE*)(finding + 1) = culprit;
  atomic_add_float((GLOBAL float*)status, 1.0f);
}
)";

}  // namespace

Routine check_routine(const lz_kernel& kernel, const Geometry& geometry) {
  const KernelText text(kernel);
  const Count points = text.count(text.all_axes());
  const std::string is_good = kernel.kind == LZ_CHECK_FINITE
                                  ? "fabs(value) < " + constant_text(kernel.fill, dtype_of(kernel.inputs[0]))
                                  : absl::StrCat("value >= -1 && value <= ", text.last_index());
  const auto passes = [=, finding = first_finding(kernel.check)](int64_t batch) {
    const int64_t groups = std::min(divide_up(points.at(batch), 4 * geometry.group_size), kMaxCheckGroups);
    return Passes{{groups, {groups, finding}}};
  };
  return {fill(kCheck, {{"$POINTS", points.text()},
                        {"$TYPE", type_text(dtype_of(kernel.inputs[0]))},
                        {"$COORDINATES", text.coordinates(text.all_axes(), "point")},
                        {"$ELEMENT", text.input(0)},
                        {"$IS_GOOD", is_good}}),
          passes};
}

}  // namespace lazuli::gpu
