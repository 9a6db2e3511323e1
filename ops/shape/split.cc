#include "lazuli/ops/shape/split.h"

#include <absl/strings/str_join.h>

#include "lazuli/base/status.h"
#include "lazuli/device/tensor/shape_rules.h"
#include "lazuli/graph/graph_data.h"
#include "lazuli/ops/shape/broadcast.h"
#include "lazuli/ops/shape/concat.h"

namespace lazuli {
namespace {

constexpr int64_t kMaxChunks = 1 << 16;

std::vector<TensorRef> refuse_parts(const char* call, const Arg& x, size_t parts, const absl::Status& cause) {
  return std::vector(parts, GraphData::of(x.tensor().graph()).fail(call, cause, x.caller()));
}

}  // namespace

std::vector<TensorRef> split(const Arg& x, const std::vector<int64_t>& sizes, int64_t axis) {
  const Shape shape = x.tensor().shape();
  const absl::StatusOr<int> resolved = resolve_sample_axis(axis, shape);
  if (!resolved.ok()) return refuse_parts("split", x, sizes.size(), resolved.status());
  Dim total = 0;
  for (const Dim size : sizes) total = total + size;
  if (total != shape.dim(*resolved) || std::ranges::any_of(sizes, [](Dim size) { return is_less(size, 1); })) {
    return refuse_parts("split", x, sizes.size(),
                        invalid("the sizes %s must be positive, and add up to the %s along axis %d of %s",
                                Shape(Sizes(sizes.begin(), sizes.end())).to_string(), shape.dim(*resolved).to_string(),
                                axis, shape.to_string()));
  }

  std::vector<TensorRef> parts;
  Dim start = 0;
  for (const Dim size : sizes) {
    parts.push_back(slice(x, axis, start, start + size));
    start = start + size;
  }
  return parts;
}

std::vector<TensorRef> chunk(const Arg& x, int64_t count, int64_t axis) {
  if (count < 1 || count > kMaxChunks)
    return refuse_parts("chunk", x, 1, invalid("the count must be 1 to 2^16, not %d", count));
  const Shape shape = x.tensor().shape();
  const absl::StatusOr<int> resolved = resolve_sample_axis(axis, shape);
  if (!resolved.ok()) return refuse_parts("chunk", x, count, resolved.status());
  const Dim each = shape.dim(*resolved) / count;
  if (!is_less(0, shape.dim(*resolved) % count)) {
    // Each run checks that a free size is a multiple of the count.
    const TensorRef whole = ensure_shape(x, with_size(shape, *resolved, each * count));
    return split({whole, x.caller()}, std::vector(count, each.size()), axis);
  }
  return refuse_parts("chunk", x, count,
                      invalid("%d parts do not divide axis %d of %s", count, axis, shape.to_string()));
}

}  // namespace lazuli
