// The functions of c_api.h for graphs, devices and parameters.
#include <algorithm>

#include "lazuli/bindings/c/handles.h"
#include "lazuli/device/tensor/samples.h"

namespace lazuli::c_api {
namespace {

absl::StatusOr<LoadOptions> load_options(const lazuli_dim* dims, size_t count) {
  if (count > 0) LZ_RETURN_IF_ERROR(require(dims, "dims"));
  LoadOptions options;
  for (size_t i = 0; i < count; ++i) {
    LZ_RETURN_IF_ERROR(require(dims[i].name, "dims[].name"));
    if (dims[i].size < 0) return invalid("the dimension %s cannot be %d", quote(dims[i].name), dims[i].size);
    options.dims[dims[i].name] = dims[i].size;
  }
  return options;
}

/// The type of the caller's values for a parameter, which they have to fill.
absl::StatusOr<TensorType> type_of_values(const lazuli_parameters* parameters, const char* name, lazuli_dtype dtype,
                                          const void* values, size_t count) {
  LZ_RETURN_IF_ERROR(require(parameters));
  LZ_RETURN_IF_ERROR(require(name, "name"));
  LZ_ASSIGN_OR_RETURN(const DType given, check_elements(dtype, values, count));
  const auto found = std::ranges::find(parameters->types, name, &NamedType::name);
  if (found == parameters->types.end())
    return error(absl::StatusCode::kNotFound, "there is no parameter %s", quote(name));
  if (found->type.shape.elements() != static_cast<int64_t>(count))
    return invalid("parameter %s is %s, which is not %d values", quote(name), found->type.to_string(), count);
  return TensorType{given, found->type.shape};
}

}  // namespace

extern "C" {

lazuli_status lazuli_load_graph(const char* path, const lazuli_dim* dims, size_t dim_count, lazuli_graph** graph) {
  return create(graph, [&]() -> absl::StatusOr<lazuli_graph> {
    LZ_RETURN_IF_ERROR(require(path, "path"));
    LZ_ASSIGN_OR_RETURN(const LoadOptions options, load_options(dims, dim_count));
    LZ_ASSIGN_OR_RETURN(const Graph loaded, load_graph(path, options));
    return lazuli_graph{.graph = loaded};
  });
}

lazuli_status lazuli_parse_graph(const void* bytes, size_t size, const lazuli_dim* dims, size_t dim_count,
                                 lazuli_graph** graph) {
  return create(graph, [&]() -> absl::StatusOr<lazuli_graph> {
    LZ_RETURN_IF_ERROR(require(bytes, "bytes"));
    if (size > static_cast<size_t>(kMaxElements)) return invalid("no graph has %d bytes", size);
    LZ_ASSIGN_OR_RETURN(const LoadOptions options, load_options(dims, dim_count));
    LZ_ASSIGN_OR_RETURN(const Graph parsed, parse_graph({static_cast<const char*>(bytes), size}, options));
    return lazuli_graph{.graph = parsed};
  });
}

lazuli_status lazuli_save_graph(const char* path, const lazuli_graph* graph, const lazuli_parameters* parameters) {
  return guarded([&]() -> absl::Status {
    LZ_RETURN_IF_ERROR(require(path, "path"));
    LZ_RETURN_IF_ERROR(require(graph));
    LZ_RETURN_IF_ERROR(require(parameters));
    return save_graph(path, graph->graph, parameters->parameters);
  });
}

lazuli_status lazuli_open_device(const char* name, int32_t threads, lazuli_device** device) {
  return create(device, [&]() -> absl::StatusOr<lazuli_device> {
    LZ_RETURN_IF_ERROR(require(name, "name"));
    LZ_ASSIGN_OR_RETURN(const Device opened, open_device(name, {.threads = threads}));
    return lazuli_device{.device = opened};
  });
}

lazuli_status lazuli_create_parameters(const lazuli_graph* graph, const lazuli_device* device, uint64_t seed,
                                       lazuli_parameters** parameters) {
  return create(parameters, [&]() -> absl::StatusOr<lazuli_parameters> {
    LZ_RETURN_IF_ERROR(require(graph));
    LZ_RETURN_IF_ERROR(require(device));
    LZ_ASSIGN_OR_RETURN(const Parameters created, Parameters::create(graph->graph, device->device, seed));
    lazuli_parameters handle = {.parameters = created};
    for (const TensorRef& parameter : graph->graph.parameters())
      handle.types.push_back({parameter.name(), parameter.type()});
    return handle;
  });
}

size_t lazuli_parameter_count(const lazuli_parameters* parameters) {
  return is_handle(parameters) ? parameters->types.size() : 0;
}

lazuli_status lazuli_parameter_info(const lazuli_parameters* parameters, size_t index, lazuli_tensor_info* info) {
  return guarded([&]() -> absl::Status {
    LZ_RETURN_IF_ERROR(require(parameters));
    return describe(parameters->types, index, info);
  });
}

lazuli_status lazuli_get_parameter(const lazuli_parameters* parameters, const char* name, lazuli_dtype dtype,
                                   void* values, size_t count) {
  return guarded([&]() -> absl::Status {
    LZ_ASSIGN_OR_RETURN(const TensorType type, type_of_values(parameters, name, dtype, values, count));
    LZ_ASSIGN_OR_RETURN(const Array stored, parameters->parameters.get(name));
    if (!converts_implicitly(stored.dtype(), type.dtype))
      return invalid("parameter %s is %s, not %s", quote(name), name_of(stored.dtype()), name_of(type.dtype));
    return convert_values(stored.bytes().data(), stored.type(), values, type.dtype);
  });
}

lazuli_status lazuli_set_parameter(const lazuli_parameters* parameters, const char* name, lazuli_dtype dtype,
                                   const void* values, size_t count) {
  return guarded([&]() -> absl::Status {
    LZ_ASSIGN_OR_RETURN(const TensorType type, type_of_values(parameters, name, dtype, values, count));
    const std::span bytes(static_cast<const std::byte*>(values), type.bytes());
    LZ_ASSIGN_OR_RETURN(const Array given, Array::view(type, bytes, /*owner=*/nullptr));
    return parameters->parameters.set_all({{name, given}});
  });
}

void lazuli_free_graph(lazuli_graph* graph) { destroy(graph); }
void lazuli_free_device(lazuli_device* device) { destroy(device); }
void lazuli_free_parameters(lazuli_parameters* parameters) { destroy(parameters); }

}  // extern "C"
}  // namespace lazuli::c_api
