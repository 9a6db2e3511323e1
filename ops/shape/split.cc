#include "lazuli/ops/shape/split.h"

#include <absl/strings/str_join.h>

#include "lazuli/base/status.h"
#include "lazuli/device/tensor/shape_rules.h"
#include "lazuli/graph/graph_data.h"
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
  const absl::StatusOr<int> resolved = resolve_fixed_axis(axis, shape);
  if (!resolved.ok()) return refuse_parts("split", x, sizes.size(), resolved.status());
  std::vector<TensorRef> parts;
  int64_t start = 0;
  for (const int64_t size : sizes) {
    if (size < 1 || size > shape[*resolved] - start) break;
    parts.push_back(slice(x, axis, start, start + size));
    start += size;
  }
  if (parts.size() == sizes.size() && start == shape[*resolved]) return parts;
  return refuse_parts("split", x, sizes.size(),
                      invalid("the sizes [%s] must be positive, and add up to the %d along axis %d of %s",
                              absl::StrJoin(sizes, ", "), shape[*resolved], axis, shape.to_string()));
}

std::vector<TensorRef> chunk(const Arg& x, int64_t count, int64_t axis) {
  if (count < 1 || count > kMaxChunks)
    return refuse_parts("chunk", x, 1, invalid("the count must be 1 to 2^16, not %d", count));
  const Shape shape = x.tensor().shape();
  const absl::StatusOr<int> resolved = resolve_fixed_axis(axis, shape);
  if (!resolved.ok()) return refuse_parts("chunk", x, count, resolved.status());
  if (shape[*resolved] % count == 0) return split(x, std::vector(count, shape[*resolved] / count), axis);
  return refuse_parts("chunk", x, count,
                      invalid("%d parts do not divide axis %d of %s", count, axis, shape.to_string()));
}

}  // namespace lazuli
