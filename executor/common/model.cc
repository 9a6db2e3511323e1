#include "lazuli/executor/common/model.h"
#include "lazuli/graph/graph_data.h"

#include <algorithm>
#include <utility>
#include "lazuli/io/arrays/array_file.h"
#include "lazuli/io/file_kind.h"
#include "lazuli/io/files/output_path.h"

namespace lazuli::executor {
namespace {

absl::StatusOr<std::map<std::string, Shape>> shapes_in(const DataFiles& data) {
  std::map<std::string, Shape> shapes;
  if (!data.file.empty() && !has_extension_of(data.file, OutputFormat::kTable)) {
    LZ_ASSIGN_OR_RETURN(shapes, load_shapes(data.file));
  }
  for (const auto& [name, file] : data.inputs) {
    LZ_ASSIGN_OR_RETURN(const StoredTensor tensor, within("input " + quote(name), open_npy(file)));
    shapes[name] = tensor.shape;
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

absl::Status load_with_sizes(const std::string& file, const CommonFlags& flags, const DataFiles& data,
                             absl::FunctionRef<absl::Status(const LoadOptions&)> load) {
  // Data that cannot be read is reported when it is loaded. Chess positions and tables have no shapes, and a pipe can
  // be read only once.
  LoadOptions options = {.dims = flags.dims, .shapes_are_examples = true};
  if (kind_of_file(file) == FileKind::kOnnxModel && (data.file.empty() || has_contents(data.file)))
    options.shapes = shapes_in(data).value_or(options.shapes);

  absl::Status status = load(options);
  if (absl::IsFailedPrecondition(status) && options.shapes.empty() && (!data.file.empty() || !data.inputs.empty())) {
    LZ_ASSIGN_OR_RETURN(options.shapes, shapes_in(data));
    status = load(options);
  }
  if (!absl::IsFailedPrecondition(status)) return status;
  return error(status.code(), "%s\n--dim NAME=N gives a dimension its size", status.message());
}

absl::StatusOr<Graph> open_graph(const CommonFlags& flags, const DataFiles& data) {
  Graph graph;
  LZ_RETURN_IF_ERROR(load_with_sizes(flags.graph, flags, data, [&](const LoadOptions& sizes) -> absl::Status {
    LZ_ASSIGN_OR_RETURN(graph, load_graph(flags.graph, sizes));
    return absl::OkStatus();
  }));

  const auto shape_in_data = [&](const std::string& name) -> std::optional<Shape> {
    // Data that cannot be read is reported when it is loaded.
    const auto shapes = shapes_in(data).value_or(std::map<std::string, Shape>());
    return shapes.contains(name) ? std::optional(shapes.at(name)) : std::nullopt;
  };
  if (flags.head.outputs) LZ_RETURN_IF_ERROR(within("--head", attach_head(graph, flags.head)));

  // A new head has its classes last, whatever the shape of the labels.
  LossFlags loss = flags.loss;
  if (flags.head.outputs && has_classes(loss) && !loss.class_axis && loss.prediction.empty()) loss.class_axis = -1;
  if (loss.kind) LZ_RETURN_IF_ERROR(within("--loss", attach_loss(graph, loss, shape_in_data)));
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
