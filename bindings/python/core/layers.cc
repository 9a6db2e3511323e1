// The builders that are no single operation, and so are not in the registry: layers that add parameters, functions with
// several results, loops and branches.
#include "lazuli/bindings/python/core/building.h"

namespace lazuli::python {
namespace {

using Name = std::string_view;
using Tensor = const TensorRef&;

/// Binds a builder of Tensor x whose other arguments need no conversion.
template <typename Result, typename... Rest>
auto of_tensor(Result (*build)(const Arg&, Rest...)) {
  return [=](Tensor x, Rest... rest) { return building(x.graph(), [&] { return build(x, rest...); }); };
}
template <typename Result, typename... Rest>
auto named(Result (*build)(Name, const Arg&, Rest...)) {
  return
      [=](Name name, Tensor x, Rest... rest) { return building(x.graph(), [&] { return build(name, x, rest...); }); };
}

using ConvolutionLayer = TensorRef (*)(Name, const Arg&, int64_t, const PerAxis&, const ConvOptions&);

template <TensorRef (*kBuild)(Name, const Arg&, int64_t, int64_t, const ConvOptions&)>
TensorRef along_one_axis(Name name, const Arg& x, int64_t filters, const PerAxis& kernel, const ConvOptions& options) {
  const Sizes sizes = kernel.for_axes(1);
  if (sizes.size() != 1) throw nb::value_error("the kernel of a convolution along one axis has one size");
  return kBuild(name, x, filters, sizes[0], options);
}

void bind_convolution(nb::module_& module, const char* operation, ConvolutionLayer build) {
  module.def(
      operation,
      [=](Name name, Tensor x, int64_t filters, const PerAxisLike& kernel, const PerAxisLike& stride,
          const PerAxisLike& padding, const PerAxisLike& dilation, int64_t groups, const PerAxisLike& output_padding) {
        const ConvOptions options = {to_per_axis(stride.object), to_per_axis(padding.object),
                                     to_per_axis(dilation.object), groups, to_per_axis(output_padding.object)};
        return building(x.graph(), [&] { return build(name, x, filters, to_per_axis(kernel.object), options); });
      },
      "name"_a, "x"_a, "filters"_a, "kernel"_a, "stride"_a = 1, "padding"_a = 0, "dilation"_a = 1, "groups"_a = 1,
      "output_padding"_a = 0, "A layer with the new parameters NAME.weight and NAME.bias.");
}

void bind_recurrent(nb::module_& module, const char* layer,
                    RecurrentResults (*build)(Name, const Arg&, int64_t, const RecurrentOptions&)) {
  using Optional = const std::optional<TensorRef>&;
  module.def(
      layer,
      [=](Name name, Tensor x, int64_t hidden, int64_t axis, bool reverse, Optional lengths, Optional initial_hidden,
          Optional initial_cell) {
        const TensorRef none;
        const RecurrentOptions options = {axis, reverse, lengths.value_or(none), initial_hidden.value_or(none),
                                          initial_cell.value_or(none)};
        return building(x.graph(), [&] { return build(name, x, hidden, options); });
      },
      "name"_a, "x"_a, "hidden"_a, "axis"_a = 1, "reverse"_a = false, "lengths"_a = nb::none(),
      "initial_hidden"_a = nb::none(), "initial_cell"_a = nb::none(),
      "A recurrent layer with PyTorch's meaning and new parameters. Its steps lie along `axis`.");
}

void bind_layers_with_parameters(nb::module_& module) {
  module.def("affine", named(affine), "name"_a, "x"_a, "outputs"_a,
             "x @ NAME.weight + NAME.bias, with new parameters.");
  nb::class_<Affine>(module, "Affine",
                     "The parameters NAME.weight and NAME.bias. Applying it to several tensors shares them.")
      .def(
          "__init__",
          [](Affine* self, const Graph& graph, Name name, int64_t inputs, int64_t outputs, const DTypeLike& dtype) {
            new (self)
                Affine(building(graph, [&] { return Affine(graph, name, inputs, outputs, to_dtype(dtype.object)); }));
          },
          "graph"_a, "name"_a, "inputs"_a, "outputs"_a, "dtype"_a = "f32")
      .def(
          "__call__", [](const Affine& self, Tensor x) { return building(x.graph(), [&] { return self(x); }); }, "x"_a)
      .def(
          "sparse",
          [](const Affine& self, Tensor indices) {
            return building(indices.graph(), [&] { return self.sparse(indices); });
          },
          "indices"_a, "The sum of the rows that each sample names, plus the bias. An index of -1 is absent.")
      .def_prop_ro("weight", &Affine::weight, nb::rv_policy::copy)
      .def_prop_ro("bias", &Affine::bias, nb::rv_policy::copy);

  bind_convolution(module, "conv1d", along_one_axis<conv1d>);
  bind_convolution(module, "conv2d", conv2d);
  bind_convolution(module, "conv3d", conv3d);
  bind_convolution(module, "conv_transpose1d", along_one_axis<conv_transpose1d>);
  bind_convolution(module, "conv_transpose2d", conv_transpose2d);
  bind_convolution(module, "conv_transpose3d", conv_transpose3d);

  const BatchNormOptions usual;
  module.def(
      "batch_norm",
      [](Name name, Tensor x, double momentum, double epsilon, bool frozen_statistics) {
        return building(x.graph(), [&] { return batch_norm(name, x, {momentum, epsilon, frozen_statistics}); });
      },
      "name"_a, "x"_a, "momentum"_a = usual.momentum, "epsilon"_a = usual.epsilon, "frozen_statistics"_a = false,
      "A layer with the new parameters NAME.weight, NAME.bias, NAME.running_mean and NAME.running_var.");
  module.def("layer_norm", named<TensorRef, double>(layer_norm), "name"_a, "x"_a, "epsilon"_a = 1e-5,
             "A layer with the new parameters NAME.weight and NAME.bias.");
  module.def("rms_norm", named<TensorRef, std::optional<double>>(rms_norm), "name"_a, "x"_a, "epsilon"_a = nb::none(),
             "A layer with the new parameter NAME.weight.");
  module.def(
      "embedding",
      [](Name name, Tensor indices, int64_t count, int64_t width, const DTypeLike& dtype) {
        return building(indices.graph(),
                        [&] { return embedding(name, indices, count, width, to_dtype(dtype.object)); });
      },
      "name"_a, "indices"_a, "count"_a, "width"_a, "dtype"_a = "f32", "A layer with the new table NAME.weight.");
  module.def(
      "self_attention",
      [](Name name, Tensor x, int64_t heads, const std::optional<TensorRef>& mask, bool causal) {
        const AttentionOptions options = {causal};
        return building(x.graph(), [&] {
          return mask ? self_attention(name, x, heads, *mask, options) : self_attention(name, x, heads, options);
        });
      },
      "name"_a, "x"_a, "heads"_a, "mask"_a = nb::none(), "causal"_a = false,
      "Attention of x [batch, length, width] to itself, between the affine layers NAME.query, .key, .value and .out.");

  nb::class_<RecurrentResults>(module, "RecurrentResults")
      .def_ro("outputs", &RecurrentResults::outputs, nb::rv_policy::copy, "The hidden state after each step.")
      .def_ro("hidden", &RecurrentResults::hidden, nb::rv_policy::copy, "After the last step.")
      .def_prop_ro("cell", [](const RecurrentResults& self) {
        return self.cell.valid() ? std::optional(self.cell) : std::nullopt;
      });
  bind_recurrent(module, "lstm", lstm);
  bind_recurrent(module, "gru", gru);
  bind_recurrent(module, "rnn", rnn);
}

void bind_selections(nb::module_& module) {
  const auto as_tuple = [](const Sorted& sorted) { return std::tuple(sorted.values, sorted.indices); };
  module.def("split", of_tensor(split), "x"_a, "sizes"_a, "axis"_a, "Slices of these sizes.");
  module.def("chunk", of_tensor(chunk), "x"_a, "count"_a, "axis"_a, "Slices of equal size.");
  module.def(
      "sort", [=](Tensor x, int64_t axis, bool descending) { return as_tuple(of_tensor(sort)(x, axis, descending)); },
      "x"_a, "axis"_a = -1, "descending"_a = false, "The sorted values, and their indices.");
  module.def(
      "top_k",
      [=](Tensor x, const SizeLike& k, int64_t axis, bool largest) {
        return as_tuple(of_tensor(top_k)(x, to_dim(k.object), axis, largest));
      },
      "x"_a, "k"_a, "axis"_a = -1, "largest"_a = true, "The k largest or smallest values, and their indices.");
  module.def(
      "unique",
      [](Tensor x, int64_t axis, bool sorted) {
        const Unique found = of_tensor(unique)(x, axis, sorted);
        return std::tuple(found.values, found.indices, found.counts, found.inverse);
      },
      "x"_a, "axis"_a = 0, "sorted"_a = true,
      "The distinct parts along an axis, their first positions, their counts, and for each part of x which of them it "
      "is.");
  module.def(
      "compress",
      [](Tensor x, Tensor condition, int64_t axis) {
        return building(x.graph(), [&] { return compress(x, condition, axis); });
      },
      "x"_a, "condition"_a, "axis"_a, "The parts of x along an axis for which the list `condition` is not 0.");
  module.def("size_from", of_tensor(size_from), "count"_a, "name"_a = "",
             "A new free dimension, whose size in each run is the value of `count`.");
}

/// Calls `build` with a wrapper for Python's callbacks. An exception in one of those must not leave the builder half
/// way, so the builder goes on with an error, and the exception is raised again at its end. The callbacks may have kept
/// tensors, so no node is removed.
auto with_callbacks(const Graph& graph, const auto& build) {
  GraphData& data = GraphData::of(graph);
  std::exception_ptr raised;
  auto result = build([&](const auto& callback) {
    return [&](const auto&... arguments) -> decltype(callback(arguments...)) {
      try {
        if (data.failure.ok()) return callback(arguments...);
      } catch (...) {
        raised = std::current_exception();
        data.failure = absl::CancelledError();
      }
      return {};
    };
  });
  if (raised) {
    data.failure = absl::OkStatus();
    std::rethrow_exception(raised);
  }
  raise_failure(data, data.size());
  return result;
}

Graph graph_among(const Tensors& first, const Tensors& second = {}) {
  if (first.empty() && second.empty()) throw nb::value_error("a loop needs a state or a sequence");
  return (first.empty() ? second : first)[0].graph();
}

void bind_control(nb::module_& module) {
  using Pair = std::tuple<Tensors, Tensors>;
  module.def(
      "scan",
      [](const Tensors& initial, const Tensors& sequences, const std::function<Pair(Tensors, Tensors)>& body,
         int64_t axis, bool reverse, const std::optional<SizeLike>& length) {
        const ScanOptions options = {axis, reverse, length ? std::optional(to_dim(length->object)) : std::nullopt};
        const auto step = [&](const ScanStep& given) {
          auto [state, outputs] = body(given.state, given.elements);
          return StepResults{std::move(state), std::move(outputs)};
        };
        const ScanResults results = with_callbacks(graph_among(initial, sequences), [&](const auto& wrap) {
          return scan(initial, sequences, wrap(step), options);
        });
        return Pair(results.state, results.outputs);
      },
      "initial"_a, "sequences"_a, "body"_a, "axis"_a = 0, "reverse"_a = false, "length"_a = nb::none(),
      "Takes a state through the elements of some sequences. body(state, elements) is called once, and returns the "
      "next state\n"
      "and the step's outputs, as lists. The result is the last state, and the outputs stacked along `axis`.");
  module.def(
      "while_loop",
      [](const Tensors& initial, const std::function<TensorRef(Tensors)>& condition,
         const std::function<Tensors(Tensors)>& body, int64_t max_steps) {
        return with_callbacks(graph_among(initial), [&](const auto& wrap) {
          return while_loop(initial, wrap(condition), wrap(body), max_steps);
        });
      },
      "initial"_a, "condition"_a, "body"_a, "max_steps"_a = 1 << 20,
      "Applies `body` to the state while `condition` of it is not 0.");
  module.def(
      "cond",
      [](Tensor condition, const Branch& then, const Branch& otherwise) {
        return with_callbacks(condition.graph(),
                              [&](const auto& wrap) { return cond(condition, wrap(then), wrap(otherwise)); });
      },
      "condition"_a, "then"_a, "otherwise"_a,
      "The results of one of two branches. A run computes only the one that it takes.");
}

}  // namespace

void bind_layers(nb::module_& module) {
  bind_layers_with_parameters(module);
  bind_selections(module);
  bind_control(module);
}

}  // namespace lazuli::python
