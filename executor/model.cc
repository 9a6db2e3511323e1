#include "lazuli/executor/model.h"

namespace lazuli::executor {
namespace {

absl::StatusOr<std::map<std::string, Shape>> shapes_in(const DataFiles& data) {
  std::map<std::string, Shape> shapes;
  if (!data.file.empty()) {
    LZ_ASSIGN_OR_RETURN(shapes, load_shapes(data.file));
  }
  for (const auto& [name, file] : data.inputs) {
    LZ_ASSIGN_OR_RETURN(const Array values, within("input " + quote(name), load_npy(file)));
    shapes[name] = values.shape();
  }
  for (auto& [name, shape] : shapes) {
    if (!data.is_cut || shape.rank() == 0) continue;
    Sizes sizes = shape.sizes();
    sizes[0] = kBatch;
    shape = Shape(sizes);
  }
  return shapes;
}

}  // namespace

absl::StatusOr<Graph> open_graph(const CommonFlags& flags, const DataFiles& data) {
  absl::StatusOr<Graph> graph = load_graph(flags.graph, {.dims = flags.dims});
  if (absl::IsFailedPrecondition(graph.status()) && (!data.file.empty() || !data.inputs.empty())) {
    LZ_ASSIGN_OR_RETURN(const auto shapes, shapes_in(data));
    graph = load_graph(flags.graph, {flags.dims, shapes});
  }
  if (absl::IsFailedPrecondition(graph.status()))
    return error(graph.status().code(), "%s\n--dim NAME=N gives a dimension its size", graph.status().message());
  if (graph.ok() && flags.loss.kind) LZ_RETURN_IF_ERROR(within("--loss", attach_loss(*graph, flags.loss)));
  return graph;
}

absl::StatusOr<Model> load_model(const Device& device, const CommonFlags& flags, const DataFiles& data) {
  LZ_ASSIGN_OR_RETURN(const Graph graph, open_graph(flags, data));
  LZ_ASSIGN_OR_RETURN(const Parameters parameters, within(flags.graph, Parameters::create(graph, device, flags.seed)));
  return Model{graph, parameters};
}

}  // namespace lazuli::executor
