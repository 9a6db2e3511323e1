#include "lazuli/executor/common/model.h"
#include "lazuli/graph/graph_data.h"

#include <algorithm>
#include <utility>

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

absl::Status load_with_sizes(const CommonFlags& flags, const DataFiles& data,
                             absl::FunctionRef<absl::Status(const LoadOptions&)> load) {
  absl::Status status = load({.dims = flags.dims});
  if (absl::IsFailedPrecondition(status) && (!data.file.empty() || !data.inputs.empty())) {
    LZ_ASSIGN_OR_RETURN(const auto shapes, shapes_in(data));
    status = load({flags.dims, shapes});
  }
  if (!absl::IsFailedPrecondition(status)) return status;
  return error(status.code(), "%s\n--dim NAME=N gives a dimension its size", status.message());
}

absl::StatusOr<Graph> open_graph(const CommonFlags& flags, const DataFiles& data) {
  Graph graph;
  LZ_RETURN_IF_ERROR(load_with_sizes(flags, data, [&](const LoadOptions& sizes) -> absl::Status {
    LZ_ASSIGN_OR_RETURN(graph, load_graph(flags.graph, sizes));
    return absl::OkStatus();
  }));

  if (!graph.optional_inputs().empty()) {
    // The data may give such an input a shape that its default does not have. Chess positions have no shapes.
    const auto shapes = shapes_in(data).value_or(std::map<std::string, Shape>());
    const auto differs = [&](const NamedType& input) {
      return shapes.contains(input.name) && shapes.at(input.name) != input.type.shape;
    };
    if (std::ranges::any_of(graph.optional_inputs(), differs)) {
      LZ_ASSIGN_OR_RETURN(graph, load_graph(flags.graph, {flags.dims, shapes}));
    }
  }

  const auto shape_in_data = [&](const std::string& name) -> std::optional<Shape> {
    // Data that cannot be read is reported when it is loaded.
    const auto shapes = shapes_in(data).value_or(std::map<std::string, Shape>());
    return shapes.contains(name) ? std::optional(shapes.at(name)) : std::nullopt;
  };
  if (flags.loss.kind) LZ_RETURN_IF_ERROR(within("--loss", attach_loss(graph, flags.loss, shape_in_data)));
  return graph;
}

absl::StatusOr<Model> load_model(const Device& device, const CommonFlags& flags, const DataFiles& data) {
  LZ_ASSIGN_OR_RETURN(const Graph graph, open_graph(flags, data));
  LZ_ASSIGN_OR_RETURN(const Parameters parameters, within(flags.graph, Parameters::create(graph, device, flags.seed)));
  return Model{graph, parameters};
}

int64_t drop_loaded_values(const Model& model) {
  int64_t bytes = 0;
  for (Node& node : GraphData::of(model.graph).nodes) {
    if (std::exchange(node.initial_values, nullptr) != nullptr) bytes += node.type.bytes();
  }
  return bytes;
}

}  // namespace lazuli::executor
