// Scatter kernels. A thread takes each point, and adds its value to the target atomically.
//
// An element that takes thousands of values one at a time loses accuracy. So if that many points can have the same
// target, a second form is used. It gives the threads of a group points that can collide, and those that do collide add
// their values up in shared memory first. setting0 is 1 for that form, since the choice can depend on the batch size.
#include "lazuli/backends/gpu/codegen/kernel_text.h"
#include "lazuli/backends/gpu/codegen/skeletons.h"

namespace lazuli::gpu {
namespace {

constexpr const char* kScatter = R"(
const i64 point = group * GROUP_SIZE + thread;
if (point < $POINTS) {
  $COORDINATES
  $INDEX
  if (present) atomic_add_$REAL(&$TARGET, $VALUE);
}
)";

/// Points can collide along the axes where the output has a stride of 0. `term` counts along those, and `line` along
/// the others. Of the threads that have the same target, the first adds up the values of all.
constexpr const char* kScatterInGroups = R"(
SHARED i64 targets[GROUP_SIZE];
SHARED $REAL values[GROUP_SIZE];
if (setting0 == 0) {
  $ONE_BY_ONE
  return;
}
const i64 point = group * GROUP_SIZE + thread;
const i64 absent = 0x7fffffffffffffff;
i64 target = absent;
if (point < $POINTS) {
  const i64 line = (u64)point / (u64)$TERMS, term = (u64)point % (u64)$TERMS;
  $LINE_COORDINATES
  $TERM_COORDINATES
  $INDEX
  if (present) {
    target = &$TARGET - out0;
    values[thread] = $VALUE;
  }
}
targets[thread] = target;
BARRIER();

bool is_first = target != absent;
for (int i = 0; is_first && i < thread; ++i) is_first = targets[i] != target;
if (is_first) {
  $REAL total = 0.0f;
  for (int i = thread; i < GROUP_SIZE; ++i) {
    if (targets[i] == target) total += values[i];
  }
  atomic_add_$REAL(out0 + target, total);
}
)";

}  // namespace

Routine scatter_routine(const lz_kernel& kernel, const Geometry& geometry) {
  const KernelText text(kernel);
  const Axes colliding = text.axes_where([&](int axis) { return kernel.outputs[0].strides[axis] == 0; });
  const Axes others = text.axes_where([&](int axis) { return kernel.outputs[0].strides[axis] != 0; });
  const Count points = text.count(text.all_axes());
  const Count terms = text.count(colliding);

  const auto filled = [&](const char* skeleton, std::string one_by_one) {
    return fill(skeleton, {{"$ONE_BY_ONE", std::move(one_by_one)},
                           {"$REAL", type_text(dtype_of(kernel.outputs[0]))},
                           {"$POINTS", points.text()},
                           {"$TERMS", terms.text()},
                           {"$COORDINATES", text.coordinates(text.all_axes(), "point")},
                           {"$LINE_COORDINATES", text.coordinates(others, "line")},
                           {"$TERM_COORDINATES", text.coordinates(colliding, "term")},
                           {"$INDEX", text.index()},
                           {"$TARGET", text.output(0, true)},
                           {"$VALUE", text.input(1)}});
  };
  const std::string one_by_one = filled(kScatter, "");
  const bool may_be_long = terms.batched || terms.factor > kMaxPlainSum;
  const auto passes = [=](int64_t batch) {
    const bool is_long = terms.at(batch) > kMaxPlainSum;
    return Passes{{divide_up(points.at(batch), geometry.group_size), {is_long ? 1 : 0}}};
  };
  return {may_be_long ? filled(kScatterInGroups, one_by_one) : one_by_one, passes};
}

}  // namespace lazuli::gpu
