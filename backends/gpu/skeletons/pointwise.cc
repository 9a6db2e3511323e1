// Map and gather kernels, with a thread for each vector of points.
#include "lazuli/backends/gpu/skeletons/skeletons.h"
#include "lazuli/base/format.h"

namespace lazuli::gpu {
namespace {

constexpr const char* kPointwise = R"(
const idx point = (group * GROUP_SIZE + thread) * $WIDTH;
if (point < $POINTS$AND_NO_FAULT) {
  $COORDINATES
  $WORK
})";

constexpr const char* kGather = R"($INDEX
$FETCH
$TYPE gathered[$WIDTH];
EACH(e, $WIDTH) gathered[e] = present ? $ELEMENT : $ABSENT;
$STORE)";

std::string gather_at_point(const KernelText& text) {
  const int output = text.nest().output();
  return fill(kGather, {{"$INDEX", text.index()},
                        {"$FETCH", text.fetch(1, "present")},
                        {"$TYPE", type_text(text.dtype(output))},
                        {"$WIDTH", text.width()},
                        {"$ELEMENT", text.input(1)},
                        {"$ABSENT", constant_text(text.kernel().fill, text.dtype(output))},
                        {"$STORE", text.store(output, "gathered")}});
}

}  // namespace

Routine pointwise_routine(const KernelText& scalar_text) {
  const LoopNest& nest = scalar_text.nest();
  const KernelText text = scalar_text.with_vectors(nest.rank() - 1);
  const Count points = nest.count(nest.all_axes());
  const std::string body = fill(
      kPointwise, {{"$WIDTH", text.width()},
                   {"$POINTS", points.text()},
                   {"$AND_NO_FAULT", and_no_fault(text.kernel())},
                   {"$COORDINATES", text.coordinates(nest.all_axes(), "point")},
                   {"$WORK", text.kernel().kind == LZ_GATHER ? gather_at_point(text) : text.compute_and_store_all()}});
  const int64_t points_of_group = text.geometry().group_size * text.width();
  return {{text.with_pointers(body), [=](int64_t batch) { return divide_up(points(batch), points_of_group); },
           text.bytes()}};
}

Pass scalar_copying_pass(std::span<const int> tensors, const lz_tensor* table) {
  std::string copies;
  double bytes = 0;
  for (size_t i = 0; i < tensors.size(); ++i) {
    const auto dtype = static_cast<DType>(table[tensors[i]].dtype);
    copies += fill("*(GLOBAL $TYPE*)(status + $WORD) = *(GLOBAL const $TYPE*)$SCALAR;\n",
                   {{"$TYPE", type_text(dtype)},
                    {"$WORD", static_cast<int64_t>(1 + i)},
                    {"$SCALAR", mark_text(Mark::kTensor, tensors[i])}});
    bytes += 2 * static_cast<double>(size_of(dtype));
  }
  return {formatted("if (thread == 0) {\n%s}\n", copies), Count(), [=](int64_t) { return bytes; }};
}

}  // namespace lazuli::gpu
