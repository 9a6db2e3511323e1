// Building a graph. Nothing is computed until a Program runs it.
#pragma once

#include <absl/status/status.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <source_location>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "lazuli/device/tensor/array.h"
#include "lazuli/device/tensor/shape.h"

namespace lazuli {

class Graph;
struct GraphData;

/// The line of the user's program that an error will point to.
using Caller = std::source_location;

/// A handle to a tensor of a graph. It holds no values. A call that fails returns a handle that is not valid(), and
/// every call given such a handle fails too, so expressions chain; the graph keeps the first error.
class TensorRef {
 public:
  TensorRef() = default;

  bool valid() const { return node_ >= 0; }
  /// An f32 scalar if the handle is not valid.
  TensorType type() const;
  Shape shape() const { return type().shape; }
  DType dtype() const { return type().dtype; }
  /// Empty if it has none.
  std::string name() const;
  /// Whether this is a parameter that training changes.
  bool trainable() const;
  Graph graph() const;

 private:
  friend struct GraphData;
  TensorRef(std::shared_ptr<GraphData> graph, int node) : graph_(std::move(graph)), node_(node) {}

  std::shared_ptr<GraphData> graph_;
  int node_ = -1;
};

/// An argument of an operation: a tensor, or a number, which takes the type of the tensors beside it. The conversion
/// notes the caller's line.
class Arg {
 public:
  // NOLINTBEGIN(google-explicit-constructor)
  Arg(TensorRef tensor, Caller caller = Caller::current()) : tensor_(std::move(tensor)), caller_(caller) {}
  Arg(Exact number, Caller caller = Caller::current()) : number_(number), caller_(caller) {}
  // NOLINTEND(google-explicit-constructor)

  /// Not valid for a number.
  const TensorRef& tensor() const { return tensor_; }
  std::optional<Exact> number() const { return number_; }
  const Caller& caller() const { return caller_; }

 private:
  TensorRef tensor_;
  std::optional<Exact> number_;
  Caller caller_;
};

/// How a parameter starts. Random values depend on the seed and the parameter's name alone.
struct Init {
  enum class Kind : uint8_t { kConstant, kNormal, kUniform };

  static Init constant(Exact value) { return {Kind::kConstant, value}; }
  /// With mean 0.
  static Init normal(double deviation) { return {Kind::kNormal, deviation}; }
  /// From -bound to bound.
  static Init uniform(double bound) { return {Kind::kUniform, bound}; }

  Kind kind = Kind::kConstant;
  Exact value = 0;
};

struct NamedType {
  std::string name;
  TensorType type;
};

/// An acyclic graph of tensors, which only grows. Copies of a Graph are the same graph. Any number of threads may
/// compile it at once, while none adds to it.
///
/// Names are unique within a graph and not empty. "__metadata__" and those that start with "lazuli." are reserved.
class Graph {
 public:
  Graph();
  Graph(const Graph&) = default;
  Graph& operator=(const Graph&) = default;
  /// A separate graph with the same contents.
  Graph clone() const;

  /// A tensor whose values each run is given. Its sizes are numbers or free dimensions, such as Dim("length"), whose
  /// sizes come with those values.
  TensorRef input(std::string_view name, const Shape& shape, DType dtype = DType::kF32,
                  Caller caller = Caller::current());
  /// A tensor of a fixed shape that training changes, if it is of floats.
  TensorRef parameter(std::string_view name, const Shape& shape, Init init = {}, DType dtype = DType::kF32,
                      Caller caller = Caller::current());
  /// A parameter that starts from a copy of `values`. It is a template so that `{}` can only be a scalar's shape.
  TensorRef parameter(std::string_view name, const std::same_as<Array> auto& values,
                      Caller caller = Caller::current()) {
    return parameter_from(name, values, caller);
  }
  /// Keeps training from changing a parameter.
  void freeze(const Arg& parameter);
  /// A scalar. Operations take plain numbers too.
  TensorRef constant(Exact value, DType dtype = DType::kF32, Caller caller = Caller::current());
  /// A scalar that is a size, such as the length that a run has.
  TensorRef constant(Dim size, DType dtype = DType::kF32, Caller caller = Caller::current());

  /// Names a tensor, so that programs and files can ask for it, and returns the tensor that `name` now finds.
  TensorRef name(std::string_view name, const Arg& tensor);
  /// Names a tensor, unless that is its name already, and makes it one that programs compute by default.
  void add_output(std::string_view name, const Arg& tensor);
  /// Training minimises the objective: the sum of all elements of `loss`, over the batch size if it has a batch.
  void set_loss(const Arg& loss);

  /// Makes an input *state*, which a Program keeps instead of being given it. It starts as zeros, and after each run
  /// that succeeds it is that run's `next`. A free dimension that only state has starts at 0, so `next` may be longer,
  /// as a cache of keys is.
  void set_state(const Arg& input, const Arg& next);

  /// The first error in building, with the operation, the cause and the caller's line. Compiling and saving return it.
  absl::Status status() const;

  /// Not valid if nothing has that name.
  TensorRef find(std::string_view name) const;
  /// In the order in which they were added.
  std::vector<TensorRef> inputs() const;
  /// The inputs that are state, which inputs() leaves out.
  std::vector<TensorRef> states() const;
  std::vector<TensorRef> parameters() const;
  std::vector<TensorRef> outputs() const;
  /// The free dimensions of the inputs, the batch among them.
  std::vector<Dim> dims() const;
  /// Not valid if there is none.
  TensorRef loss() const;
  /// The inputs that have a default, as those of an ONNX model may. Each is a parameter, which holds the default, and
  /// so is not among inputs(). A run may bind other values to it, unless that run trains it.
  std::vector<NamedType> optional_inputs() const;

 private:
  friend struct GraphData;
  friend class TensorRef;
  explicit Graph(std::shared_ptr<GraphData> data) : data_(std::move(data)) {}

  TensorRef parameter_from(std::string_view name, const Array& values, Caller caller);

  std::shared_ptr<GraphData> data_;
};

/// The gradient of the sum of `y`'s elements with respect to `x`, with x's shape: zeros if y does not depend on x.
/// It is one lazy node, and can be differentiated again.
TensorRef gradient(const Arg& y, const Arg& x);

}  // namespace lazuli
