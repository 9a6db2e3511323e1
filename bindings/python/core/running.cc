#include "lazuli/bindings/python/core/running.h"

#include "lazuli/compiler/compiled_program.h"
#include "lazuli/compiler/parameter_store.h"

namespace lazuli::python {
namespace {

using Path = const std::filesystem::path&;
using DimSizes = const std::optional<std::map<std::string, int64_t>>&;

LoadOptions options_with(DimSizes dims) { return {.dims = dims.value_or(std::map<std::string, int64_t>())}; }

Device open_named(const std::string& name, int threads = 0, bool allow_tf32 = false) {
  const absl::StatusOr<Device> opened = without_gil([&] { return open_device(name, {threads, allow_tf32}); });
  if (absl::IsNotFound(opened.status())) check(absl::InvalidArgumentError(opened.status().message()));
  return check(opened);
}

Device to_device(nb::handle device) {
  if (nb::isinstance<Device>(device)) return nb::cast<Device>(device);
  if (!nb::isinstance<nb::str>(device)) raise_type_error("a Device or the name of one", device);
  return open_named(nb::cast<std::string>(device));
}

/// A Program that any of Python's threads may call. They take turns.
class SharedProgram {
 public:
  SharedProgram(const Graph& graph, const PlaceLike& place, const std::optional<std::vector<std::string>>& outputs,
                bool training)
      : graph_(graph.clone()), program_(compile(place, {outputs, true, training})) {
    for (const NamedType& input : program_.inputs()) inputs_.push_back({input, nb::cast(input.name), true});
    for (const NamedType& input : graph_.optional_inputs()) inputs_.push_back({input, nb::cast(input.name), false});
    for (const NamedType& output : program_.outputs()) output_keys_.push_back(nb::cast(output.name));
  }

  const Graph& graph() const { return graph_; }
  const Program& program() const { return program_; }

  NumpyArrays run(const ArraysLike& data) {
    Values inputs;
    for (const Input& input : inputs_)
      inputs.push_back(find_array(data.object, input.key, input.named, input.is_required));
    Values results;
    const auto turn = take_turn(mutex_);
    check(without_gil([&] { return compute(inputs, results); }));

    nb::dict named;
    for (size_t i = 0; i < results.size(); ++i) named[output_keys_[i]] = to_numpy(*std::move(results[i])).object;
    return {std::move(named)};
  }

  void reset() {
    const auto turn = take_turn(mutex_);
    program_.reset();
  }

 private:
  // A small network takes less time than the call around it. So the keys are made once, and the lists are on the stack.
  using Values = absl::InlinedVector<std::optional<Array>, 4>;
  struct Input {
    NamedType named;
    nb::object key;
    bool is_required;
  };

  Program compile(const PlaceLike& place, const CompileOptions& options) const {
    const Parameters parameters = parameters_at(place, graph_, /*seed=*/0);
    return check(without_gil([&] { return Program::compile(graph_, parameters, options); }));
  }

  /// It binds spans, so that the program does not keep the caller's arrays alive. Each run binds all of them anew.
  absl::Status compute(const Values& inputs, Values& results) {
    CompiledProgram::of(program_).use_defaults();
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (!inputs[i]) continue;
      LZ_RETURN_IF_ERROR(visit_dtype(inputs[i]->dtype(), [&]<typename T>(T) {
        return program_.bind(inputs_[i].named.name, inputs[i]->values<T>(), inputs[i]->shape());
      }));
    }
    LZ_RETURN_IF_ERROR(program_.run());
    for (const NamedType& output : program_.outputs()) {
      LZ_ASSIGN_OR_RETURN(results.emplace_back(), program_.read(output.name));
    }
    return absl::OkStatus();
  }

  Graph graph_;
  Program program_;
  std::vector<Input> inputs_;
  std::vector<nb::object> output_keys_;
  std::recursive_mutex mutex_;
};

void set_parameters(const Parameters& parameters, const nb::object& values) {
  Arrays arrays;
  for (const nb::handle key : values) {
    const auto name = nb::cast<std::string>(key);
    arrays[name] =
        to_array(nb::object(values[key]), name, check(ParameterStore::of(parameters).find(name)).type().dtype);
  }
  check(without_gil([&] { return parameters.set_all(arrays); }));
}

void bind_parameters(nb::module_& module) {
  const auto get = [](const Parameters& self, const std::string& name) {
    return to_numpy(check(without_gil([&] { return self.get(name); })));
  };
  const auto set = [](const Parameters& self, const nb::str& name, const ArrayLike& values) {
    const nb::dict one;
    one[name] = values.object;
    set_parameters(self, one);
  };
  nb::class_<Parameters>(module, "Parameters",
                         "The values of a graph's parameters, on a device. Programs and trainers can share them.")
      .def(
          "__init__",
          [](Parameters* self, const Graph& graph, const DeviceLike& device, uint64_t seed) {
            new (self) Parameters(parameters_at({nb::cast(to_device(device.object))}, graph, seed));
          },
          "graph"_a, "device"_a = "cpu", "seed"_a = 0)
      .def_prop_ro("device", &Parameters::device, nb::rv_policy::copy)
      .def("get", get, "name"_a, "A copy of one parameter.")
      .def("set", set, "name"_a, "values"_a)
      .def("get_all",
           [](const Parameters& self) { return to_numpy(check(without_gil([&] { return self.get_all(); }))); })
      .def(
          "set_all", [](const Parameters& self, const ArraysLike& values) { set_parameters(self, values.object); },
          "values"_a, "Sets each parameter that `values` names. If a name or a shape is wrong, none is set.");
}

void bind_program(nb::module_& module) {
  nb::class_<NamedType>(module, "NamedType", "An input or an output of a program.")
      .def_ro("name", &NamedType::name)
      .def_prop_ro("dtype", [](const NamedType& self) { return name_of(self.type.dtype); })
      .def_prop_ro("shape", [](const NamedType& self) { return from_shape(self.type.shape); })
      .def("__repr__", [](const NamedType& self) { return quote(self.name) + ": " + self.type.to_string(); });

  nb::class_<SharedProgram>(module, "Program", "A graph compiled for a device, for all sizes of its free dimensions.")
      .def(nb::init<const Graph&, const PlaceLike&, const std::optional<std::vector<std::string>>&, bool>(), "graph"_a,
           "device"_a = "cpu", nb::kw_only(), "outputs"_a = nb::none(), "training"_a = false,
           "`device` may also be Parameters, which the program then shares. `outputs` are names of tensors, by default "
           "the graph's\n"
           "outputs. With `training`, dropout is active and batch normalisation uses the batch's statistics.")
      .def("run", &SharedProgram::run, "inputs"_a,
           "Computes the outputs. An input is a NumPy array or anything with DLPack, and is read in place if it is "
           "row-major and of\n"
           "the input's type. Other threads run meanwhile.")
      .def("reset", &SharedProgram::reset, "Forgets the graph's state, such as a cache of keys.")
      .def(
          "save",
          [](const SharedProgram& self, Path path) {
            check(without_gil([&] { return save_graph(path, self.graph(), self.program().parameters()); }),
                  Names::kOfFiles);
          },
          "path"_a, "Writes the graph with its current weights.")
      .def_prop_ro("inputs", [](const SharedProgram& self) { return self.program().inputs(); })
      .def_prop_ro("outputs", [](const SharedProgram& self) { return self.program().outputs(); })
      .def_prop_ro("parameters", [](const SharedProgram& self) { return self.program().parameters(); })
      .def_prop_ro(
          "graph", [](const SharedProgram& self) { return self.graph().clone(); }, "A copy of its graph.")
      .def("_repr_svg_", [](const SharedProgram& self) {
        return nb::cast<std::string>(nb::cast(self.graph()).attr("_repr_svg_")());
      });
}

void bind_files(nb::module_& module) {
  module.def(
      "load_graph",
      [](Path path, DimSizes dims) {
        return check(without_gil([&] { return load_graph(path, options_with(dims)); }), Names::kOfFiles);
      },
      "path"_a, "dims"_a = nb::none(),
      "Reads a graph file, a checkpoint or an ONNX model. `dims` gives free dimensions their sizes.");
  module.def(
      "parse_graph",
      [](const nb::bytes& bytes, DimSizes dims) {
        const std::string_view contents(bytes.c_str(), bytes.size());
        return check(without_gil([&] { return parse_graph(contents, options_with(dims)); }));
      },
      "contents"_a, "dims"_a = nb::none(), "As load_graph, from memory.");
  module.def(
      "save_graph",
      [](Path path, const Graph& graph, const std::optional<Parameters>& parameters) {
        const Graph copy = graph.clone();
        check(without_gil([&] { return parameters ? save_graph(path, copy, *parameters) : save_graph(path, copy); }),
              Names::kOfFiles);
      },
      "path"_a, "graph"_a, "parameters"_a = nb::none(),
      "Writes safetensors with the parameters' values, or without them the JSON document. The file is whole or as it "
      "was.");
  module.def(
      "save_onnx",
      [](Path path, Path original, const Graph& graph, const Parameters& parameters) {
        const Graph copy = graph.clone();
        return check(without_gil([&] { return save_onnx(path, original, copy, parameters); }), Names::kOfFiles);
      },
      "path"_a, "original"_a, "graph"_a, "parameters"_a,
      "Writes a copy of the ONNX model that the graph came from, with these weights. Returns those that it has no "
      "place for.");
  module.def(
      "load_arrays",
      [](Path path) { return to_numpy(check(without_gil([&] { return load_stored_arrays(path); }), Names::kOfFiles)); },
      "path"_a, "Reads a safetensors or npz file. A large one is mapped.");
  module.def(
      "save_arrays",
      [](Path path, const ArraysLike& named) {
        Arrays arrays;
        for (const nb::handle name : named.object)
          arrays[nb::cast<std::string>(name)] = to_array(nb::object(named.object[name]));
        check(without_gil([&] { return save_arrays(path, arrays); }), Names::kOfFiles);
      },
      "path"_a, "arrays"_a, "Writes a safetensors file, which the `lazuli` command takes as data.");
}

}  // namespace

Parameters parameters_at(const PlaceLike& place, const Graph& graph, uint64_t seed) {
  if (nb::isinstance<Parameters>(place.object)) return nb::cast<Parameters>(place.object);
  const Device device = to_device(place.object);
  // Another thread may add to the graph as soon as this one lets go of the GIL.
  const Graph copy = graph.clone();
  return check(without_gil([&] { return Parameters::create(copy, device, seed); }));
}

void bind_running(nb::module_& module) {
  nb::class_<Device>(module, "Device", "Where tensors live and kernels run. See open_device.")
      .def_prop_ro("name", &Device::name)
      .def_prop_ro("description", &Device::description)
      .def("__repr__",
           [](const Device& self) { return formatted("<Device %s: %s>", self.name(), self.description()); });
  module.def("open_device", open_named, "name"_a = "cpu", nb::kw_only(), "threads"_a = 0, "allow_tf32"_a = false,
             "'cpu', 'cuda', 'opencl:1' and so on. With 0 threads, the CPU takes all that the process may use.");
  module.def(
      "load_plugin", [](Path library) { return check(load_plugin(library), Names::kOfFiles); }, "library"_a,
      "Loads a back end, and returns the name that open_device then takes.");
  bind_parameters(module);
  bind_program(module);
  bind_files(module);
}

}  // namespace lazuli::python
