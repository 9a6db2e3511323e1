// The operations of the registry, from which generate.py writes the functions that users call.
#include "lazuli/bindings/python/core/building.h"

#include <algorithm>
#include <array>

#include "lazuli/ops/registry.h"

namespace lazuli::python {
namespace {

/// As lazuli/types.py calls them, by AttributeForm::Type.
constexpr std::array kAnnotations = {"bool",         "int",           "float",          "Size",
                                     "float | Size", "Sequence[int]", "Sequence[Size]", "SizePerAxis",
                                     "str",          "DTypeLike"};

}  // namespace

void raise_failure(GraphData& graph, int first_new_node) {
  const absl::Status failure = std::exchange(graph.failure, absl::OkStatus());
  if (failure.ok()) return;

  // A layer that fails may have added parameters, whose names the next attempt needs.
  graph.nodes.resize(first_new_node);
  std::erase_if(graph.named, [&](const auto& entry) { return entry.second >= first_new_node; });
  std::erase_if(graph.measurements, [&](int node) { return node >= first_new_node; });
  check(failure);
}

TensorRef add_by_name(std::string_view operation, const std::vector<Arg>& inputs, const Attributes& attributes,
                      const std::optional<Graph>& graph) {
  const auto tensor = std::ranges::find_if(inputs, [](const Arg& input) { return !input.number(); });
  if (!graph && tensor == inputs.end())
    throw nb::type_error(formatted("%s needs a TensorRef among its inputs", std::string(operation)).c_str());
  const Graph home = graph ? *graph : tensor->tensor().graph();
  return building(home, [&] {
    const absl::StatusOr<TensorRef> result = add_operation(home, operation, inputs, attributes);
    if (!result.ok()) GraphData::of(home).failure = result.status();
    return result.value_or(TensorRef());
  });
}

void bind_registry(nb::module_& module) {
  module.def(
      "apply",
      [](std::string_view operation, const std::vector<OperandLike>& inputs,
         const nb::typed<nb::dict, nb::str, nb::any>& attributes, const std::optional<Graph>& graph) {
        std::vector<Arg> arguments;
        arguments.reserve(inputs.size());
        for (const OperandLike& input : inputs) arguments.push_back(to_arg(input.object));
        Attributes given;
        for (const auto [name, value] : attributes) {
          if (!value.is_none()) given.emplace_back(nb::cast<std::string>(name), to_attribute(value));
        }
        return add_by_name(operation, arguments, given, graph);
      },
      "operation"_a, "inputs"_a, "attributes"_a, "graph"_a = nb::none(),
      "Adds an operation by the name that graph files use. An attribute that is None is left out.");
  module.def("dtype_name", [](const DTypeLike& dtype) { return name_of(to_dtype(dtype.object)); }, "dtype"_a);

  nb::class_<OperationParameter>(module, "OperationParameter", "An input or an attribute of an operation.")
      .def_ro("name", &OperationParameter::name)
      .def_ro("is_list", &OperationParameter::is_list)
      .def_ro("default", &OperationParameter::otherwise)
      .def_prop_ro("annotation", [](const OperationParameter& self) -> std::optional<std::string> {
        if (!self.attribute) return std::nullopt;
        if (!self.attribute->choices.empty()) return "Literal[" + quoted_list(self.attribute->choices) + "]";
        return kAnnotations[static_cast<size_t>(self.attribute->type)];
      });
  module.def("operations", [] {
    std::map<std::string, std::vector<OperationParameter>> all;
    for (const std::string_view name : operation_names()) all.emplace(name, parameters_of(name));
    return all;
  });
}

}  // namespace lazuli::python
