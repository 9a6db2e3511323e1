// Graph, TensorRef, Dim and Init.
#include <functional>

#include "lazuli/bindings/python/core/building.h"
#include "lazuli/io/graph_listing.h"

namespace lazuli::python {
namespace {

std::optional<TensorRef> if_valid(const TensorRef& tensor) {
  return tensor.valid() ? std::optional(tensor) : std::nullopt;
}

void bind_dim(nb::module_& module) {
  nb::class_<Dim> dim(module, "Dim",
                      "A free dimension, whose size each run takes from its inputs, or an expression of those.");
  dim.def(
         "__init__", [](Dim* self, std::string_view name) { new (self) Dim(defined(Dim(name))); }, "name"_a)
      .def("__repr__", &Dim::to_string)
      .def("__hash__", &Dim::size)
      .def("__eq__", [](const Dim& self, nb::handle other) {
        return nb::isinstance<Dim>(other) && self == nb::cast<Dim>(other);
      });
  const auto add_operator = [&](const std::string& name, Dim (*combine)(Dim, Dim)) {
    dim.def(("__" + name + "__").c_str(),
            [=](const Dim& self, const SizeLike& other) { return defined(combine(self, to_dim(other.object))); });
    dim.def(("__r" + name + "__").c_str(),
            [=](const Dim& self, const SizeLike& other) { return defined(combine(to_dim(other.object), self)); });
  };
  add_operator("add", [](Dim a, Dim b) { return a + b; });
  add_operator("sub", [](Dim a, Dim b) { return a - b; });
  add_operator("mul", [](Dim a, Dim b) { return a * b; });
  add_operator("floordiv", [](Dim a, Dim b) { return a / b; });
  add_operator("mod", [](Dim a, Dim b) { return a % b; });
}

/// Python's "/" never rounds to an integer, whereas div does.
TensorRef apply_operator(std::string_view operation, std::vector<Arg> operands) {
  for (Arg& operand : operands) {
    if (operation == "div" && !operand.number() && !is_float(operand.tensor().dtype()))
      operand = add_by_name("cast", {operand}, {{"dtype", std::string(name_of(DType::kF32))}});
  }
  return add_by_name(operation, operands);
}

void bind_tensor(nb::class_<TensorRef>& tensor) {
  tensor.def_prop_ro("name", &TensorRef::name, "It is empty if the tensor has none.")
      .def_prop_ro("shape", [](const TensorRef& self) { return from_shape(self.shape()); })
      .def_prop_ro(
          "dtype", [](const TensorRef& self) { return name_of(self.dtype()); }, "Such as 'f32'.")
      .def_prop_ro("trainable", &TensorRef::trainable, "Whether it is a parameter that training changes.")
      .def_prop_ro("graph", &TensorRef::graph)
      .def("__repr__",
           [](const TensorRef& self) {
             return formatted("<TensorRef %s%s>", self.name().empty() ? "" : quote(self.name()) + ": ",
                              self.type().to_string());
           })
      .def("__bool__",
           [](const TensorRef& /*self*/) -> bool {
             throw nb::type_error("a TensorRef has no value while the graph is built; use lazuli.where or lazuli.cond");
           })
      .def_prop_ro(
          "node", [](const TensorRef& self) { return GraphData::node_of(self); },
          "Its index in nodes_of(), which tells it from the graph's others.")
      .def("__neg__", [](const TensorRef& self) { return add_by_name("neg", {self}); })
      .def("__abs__", [](const TensorRef& self) { return add_by_name("abs", {self}); });
  // NumPy then leaves `scalar * tensor` to the tensor.
  tensor.attr("__array_ufunc__") = nb::none();
  // As with an array, == compares the elements.
  tensor.attr("__hash__") = nb::none();

  using Operators = std::initializer_list<std::pair<std::string, std::string_view>>;
  const auto add_operator = [&](const std::string& name, std::string_view operation, bool is_reflected) {
    tensor.def(("__" + name + "__").c_str(), [=](const TensorRef& self, const OperandLike& other) {
      const Arg given = to_arg(other.object);
      return is_reflected ? apply_operator(operation, {given, self}) : apply_operator(operation, {self, given});
    });
  };
  for (const auto& [name, operation] : Operators{{"add", "add"},
                                                 {"sub", "sub"},
                                                 {"mul", "mul"},
                                                 {"truediv", "div"},
                                                 {"mod", "remainder"},
                                                 {"pow", "pow"},
                                                 {"matmul", "matmul"},
                                                 {"and", "bitwise_and"},
                                                 {"or", "bitwise_or"},
                                                 {"xor", "bitwise_xor"}}) {
    add_operator(name, operation, /*is_reflected=*/false);
    add_operator("r" + name, operation, /*is_reflected=*/true);
  }
  for (const auto& [name, operation] : Operators{{"lt", "less"},
                                                 {"le", "less_equal"},
                                                 {"gt", "greater"},
                                                 {"ge", "greater_equal"},
                                                 {"eq", "equal"},
                                                 {"ne", "not_equal"}})
    add_operator(name, operation, /*is_reflected=*/false);
}

TensorRef add_parameter(Graph& graph, std::string_view name, const nb::object& shape_or_values,
                        const std::optional<Init>& init, const std::optional<DTypeLike>& dtype) {
  if (!nb::hasattr(shape_or_values, "__dlpack__")) {
    const Shape shape = to_shape(shape_or_values);
    const DType type = dtype ? to_dtype(dtype->object) : DType::kF32;
    return building(graph, [&] { return graph.parameter(name, shape, init.value_or(Init()), type); });
  }

  if (init) throw nb::type_error("a parameter takes either values or an init");
  const Array given = to_array(shape_or_values);
  const DType usual = given.dtype() == DType::kF64 ? DType::kF32 : given.dtype();
  const Array values = check(given.as(dtype ? to_dtype(dtype->object) : usual));
  return building(graph, [&] { return graph.parameter(name, values); });
}

void bind_graph_class(nb::class_<Graph>& graph) {
  graph.def(nb::init<>())
      .def("clone", &Graph::clone, "A separate graph with the same contents.")
      .def("__deepcopy__", [](const Graph& self, nb::handle /*memo*/) { return self.clone(); })
      .def(
          "input",
          [](Graph& self, std::string_view name, const ShapeLike& shape, const DTypeLike& dtype) {
            return building(self, [&] { return self.input(name, to_shape(shape.object), to_dtype(dtype.object)); });
          },
          "name"_a, "shape"_a, "dtype"_a = "f32",
          "A tensor whose values each run is given. A name in the shape, such as 'batch', is a free dimension.")
      .def("parameter", add_parameter, "name"_a, "shape_or_values"_a, "init"_a = nb::none(), "dtype"_a = nb::none(),
           "A tensor that training changes. It has a shape and starts from `init`, by default as zeros, or it starts "
           "as a copy\n"
           "of an array. float64 becomes f32 unless `dtype` says otherwise.")
      .def(
          "constant",
          [](Graph& self, const nb::object& value, const DTypeLike& dtype) {
            return add_by_name(
                "constant", {},
                {{"value", to_attribute(value)}, {"dtype", std::string(name_of(to_dtype(dtype.object)))}}, self);
          },
          "value"_a, "dtype"_a = "f32", "A scalar, which may be a size. Operations take plain numbers too.")
      .def(
          "freeze", [](Graph& self, const TensorRef& parameter) { building(self, [&] { self.freeze(parameter); }); },
          "parameter"_a, "Keeps training from changing a parameter.")
      .def(
          "name",
          [](Graph& self, std::string_view name, const TensorRef& tensor) {
            return building(self, [&] { return self.name(name, tensor); });
          },
          "name"_a, "tensor"_a, "Names a tensor, so that programs, metrics and files can ask for it.")
      .def(
          "add_output",
          [](Graph& self, std::string_view name, const TensorRef& tensor) {
            building(self, [&] { self.add_output(name, tensor); });
          },
          "name"_a, "tensor"_a, "Names a tensor, and makes it one that programs compute by default.")
      .def(
          "set_loss", [](Graph& self, const TensorRef& loss) { building(self, [&] { self.set_loss(loss); }); },
          "loss"_a, "Training minimises the sum of its elements, over the batch size if it has a batch.")
      .def(
          "set_state",
          [](Graph& self, const TensorRef& input, const TensorRef& next) {
            building(self, [&] { self.set_state(input, next); });
          },
          "input"_a, "next"_a,
          "Has a Program keep an input itself. It starts as zeros, and after each run it is that run's `next`.")
      .def(
          "find", [](const Graph& self, std::string_view name) { return if_valid(self.find(name)); }, "name"_a,
          "The tensor of that name, if there is one.")
      .def_prop_ro("inputs", &Graph::inputs)
      .def_prop_ro("parameters", &Graph::parameters)
      .def_prop_ro("outputs", &Graph::outputs)
      .def_prop_ro("loss", [](const Graph& self) { return if_valid(self.loss()); })
      .def("__str__", [](const Graph& self) { return list_graph(self); })
      .def("__repr__",
           [](const Graph& self) {
             return formatted("<Graph of %d nodes, with %d parameters>", GraphData::of(self).size(),
                              self.parameters().size());
           })
      .def("_repr_svg_", [](const nb::handle& self) {
        return nb::cast<std::string>(nb::module_::import_("lazuli.drawing").attr("draw")(self));
      });
}

}  // namespace

void bind_graph(nb::module_& module) {
  bind_dim(module);
  nb::class_<Init>(module, "Init",
                   "How a parameter starts. Random values depend on the seed and the parameter's name alone.")
      .def_static(
          "constant", [](const nb::object& value) { return Init::constant(to_number(value)); }, "value"_a)
      .def_static("normal", Init::normal, "deviation"_a, "With a mean of 0.")
      .def_static("uniform", Init::uniform, "bound"_a, "From -bound to bound.");

  nb::class_<TensorRef> tensor(module, "TensorRef",
                               "A tensor of a graph. It holds no values, and its operators add nodes.");
  nb::class_<Graph> graph(module, "Graph",
                          "An acyclic graph of tensors, which only grows. Building it computes nothing.");
  bind_tensor(tensor);
  bind_graph_class(graph);

  nb::class_<NodeInfo>(module, "NodeInfo")
      .def_ro("tensor", &NodeInfo::tensor, nb::rv_policy::copy)
      .def_ro("kind", &NodeInfo::kind, "'input', 'parameter', or the name of its operation.")
      .def_ro("inputs", &NodeInfo::inputs, "Indices into the list of nodes.");
  module.def(
      "with_state",
      [](const Graph& original, std::string_view inputs, std::string_view outputs) {
        return check(with_state(original, inputs, outputs));
      },
      "graph"_a, "inputs"_a, "outputs"_a,
      "A copy in which each output is kept as the next run's input. A * stands for the same text in both.");
  module.def("nodes_of", nodes_of, "graph"_a, "The nodes, in the order in which they were added.");
}

}  // namespace lazuli::python
