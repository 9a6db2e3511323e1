#include "lazuli/graph/export_layout.h"

#include <cmath>

#include "lazuli/base/status.h"
#include "lazuli/base/text.h"
#include "lazuli/graph/graph_data.h"

namespace lazuli {
namespace {

absl::Status check_exported_tensor(const Graph& graph, const ExportedTensor& exported) {
  const TensorRef tensor = graph.find(exported.name);
  if (!tensor.valid()) return invalid("the graph has no such tensor");
  if (!tensor.shape().is_fixed() || !is_float(tensor.dtype()))
    return invalid("weights are floats without a batch, unlike %s", tensor.type().to_string());
  if (!std::isnormal(exported.multiplier)) return invalid("the multiplier cannot be %g", exported.multiplier);
  if (exported.transpose && tensor.shape().rank() != 2)
    return invalid("only a matrix can be transposed, not %s", tensor.shape().to_string());
  if (exported.limit && (*exported.limit <= 0 || !std::isfinite(*exported.limit)))
    return invalid("the limit must be finite and above 0, not %g", *exported.limit);
  return absl::OkStatus();
}

}  // namespace

absl::Status set_export_layout(Graph& graph, const ExportLayout& layout) {
  for (const ExportedTensor& tensor : layout.tensors)
    LZ_RETURN_IF_ERROR(within("tensor " + quote(tensor.name), check_exported_tensor(graph, tensor)));
  GraphData::of(graph).export_layout = layout;
  return absl::OkStatus();
}

ExportLayout export_layout(const Graph& graph) { return GraphData::of(graph).export_layout; }

}  // namespace lazuli
