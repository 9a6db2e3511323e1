// Map and gather kernels, with a thread for each point. A kernel of the commit phase does nothing if a check has raised
// the flag, so the host need not wait between the two.
#include "lazuli/backends/gpu/codegen/kernel_text.h"
#include "lazuli/backends/gpu/codegen/skeletons.h"

namespace lazuli::gpu {
namespace {

constexpr const char* kPointwise = R"(
const i64 point = group * GROUP_SIZE + thread;
if (point >= $POINTS$OR_FAULT) return;
$COORDINATES
$WORK
)";

std::string work_at_point(const lz_kernel& kernel) {
  const KernelText text(kernel);
  if (kernel.kind == LZ_GATHER) {
    const std::string absent = constant_text(kernel.fill, dtype_of(kernel.outputs[0]));
    return text.index() + "\n" + text.store(0, absl::StrCat("present ? ", text.input(1, true), " : ", absent));
  }
  std::string work = text.results();
  for (int i = 0; i < kernel.output_count; ++i) absl::StrAppend(&work, "\n", text.store(i, text.result(i)));
  return work;
}

}  // namespace

Routine pointwise_routine(const lz_kernel& kernel, const Geometry& geometry) {
  const KernelText text(kernel);
  const Count points = text.count(text.all_axes());
  return {fill(kPointwise, {{"$POINTS", points.text()},
                            {"$OR_FAULT", kernel.commits != 0 ? " || status[0] != 0" : ""},
                            {"$COORDINATES", text.coordinates(text.all_axes(), "point")},
                            {"$WORK", work_at_point(kernel)}}),
          [=](int64_t batch) { return Passes{{divide_up(points.at(batch), geometry.group_size)}}; }};
}

}  // namespace lazuli::gpu
