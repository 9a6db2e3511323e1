// An ONNX tensor during the import. A Value is one of two things:
//
//   - known: its elements are available at import, as those of a constant or a shape are;
//   - a tensor of the graph that is being built.
//
// The functions in elementwise.h and movement.h take either kind. They compute the result at once if all operands are
// known, and add nodes otherwise. That is all the constant folding that the importer has, and every operator that is
// written with those functions gets it. Known elements enter the graph only when something calls tensor().
#pragma once

#include <absl/functional/function_ref.h>

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "lazuli/device/tensor/shape_rules.h"
#include "lazuli/graph/graph.h"
#include "lazuli/io/onnx/values/number.h"
#include "lazuli/io/onnx/values/refusal.h"
#include "lazuli/io/onnx/values/type.h"

namespace lazuli::onnx_import {

/// Larger tensors are never folded, but are computed by the graph.
inline constexpr int64_t kMaxKnownElements = int64_t{1} << 20;

/// Whether a tensor of `shape` is of fixed sizes, and small enough to be known. Refuses a shape that no tensor may
/// have.
bool can_be_known(const Shape& shape);

struct Sequence;

class Value {
 public:
  /// These wrap a tensor of the graph, which the second casts to dtype_of(type). If building the graph has failed, they
  /// throw that error.
  Value(const TensorRef& tensor);  // NOLINT(google-explicit-constructor)
  Value(Type type, const TensorRef& tensor);

  /// Makes a known value by calling `element` for each index, in row-major order. If that has no result for one of
  /// them, neither has this.
  static std::optional<Value> fold(const Graph& graph, Type type, const Shape& shape,
                                   absl::FunctionRef<std::optional<Number>(const Sizes& index)> element);
  /// The same for elements that all exist.
  static Value tabulate(const Graph& graph, Type type, const Shape& shape,
                        absl::FunctionRef<Number(const Sizes& index)> element);
  /// Makes a value of a constant in the model. One that is too large to be known becomes a frozen parameter.
  static Value stored(const Graph& graph, Type type, const Array& elements);

  const Graph& graph() const { return graph_; }
  Type type() const { return type_; }
  bool is_float() const { return is_float_type(type_); }
  const Shape& shape() const { return shape_; }
  int rank() const { return shape_.rank(); }

  /// These accept a negative axis, which counts from the end, and refuse one that is out of range.
  int axis(int64_t signed_axis) const { return require(resolve_axis(signed_axis, shape_)); }
  Dim size(int64_t signed_axis) const { return shape_[axis(signed_axis)]; }
  /// Like size(), but also refuses a size that is free.
  int64_t fixed_size(int64_t signed_axis) const { return Number::of_size(size(signed_axis)).integer(); }
  bool is_empty() const { return shape_.count() == 0; }

  bool is_known() const { return known_ != nullptr; }
  /// The elements in row-major order. Refuses a value that is not known.
  std::span<const Number> numbers() const;
  /// A known element. `index` may belong to any shape that this one broadcasts to.
  Number at(const Sizes& index) const;
  /// If all elements are known and are the same plain number, that number.
  std::optional<Exact> uniform() const;
  /// Whether it is known, and has an element that is symbolic.
  bool is_symbolic() const;

  /// The value as a tensor of dtype_of(type()). Known elements enter the graph as constants or a frozen parameter.
  TensorRef tensor() const;
  /// Wraps the result of an operation that keeps this value's type.
  Value rearranged_as(const TensorRef& tensor) const { return {type_, tensor}; }
  /// The same elements under another ONNX type, which must map to the same dtype.
  Value retyped(Type type) const;

  /// The model's name for this value, if it is the output of a node. Error messages use it.
  std::string name;
  /// Whether the model has merged the batch with another axis. ONNX then sees [batch * n, ...], whereas shape() is
  /// [batch, n, ...], because the graph keeps the batch as an axis of its own.
  bool is_merged = false;
  /// If this is set, the value is an ONNX sequence, and all other members are meaningless.
  std::shared_ptr<const Sequence> sequence;

  /// For a short list that is not known as a whole: the lists that it was joined from, of which some may be.
  std::shared_ptr<const std::vector<Value>> parts;

 private:
  /// Copies of a Value share this, so that its elements enter the graph only once.
  struct Known {
    std::vector<Number> numbers;
    TensorRef tensor;  ///< Set by the first call of tensor().
  };

  Value(const Graph& graph, Type type, Shape shape, Known known);

  /// Adds the known elements to the graph.
  TensorRef materialize() const;

  Graph graph_;
  Type type_;
  Shape shape_;
  TensorRef tensor_;
  std::shared_ptr<Known> known_;
};

struct Sequence {
  /// If this is set, the sequence begins with the tensors along its first axis, whose number may be free.
  std::optional<Value> stack;
  /// If so, it begins with what the earlier steps of a loop have appended.
  bool is_open = false;
  std::vector<Value> items;
};

Value sequence_value(const Graph& graph, Sequence sequence);

/// Known values. For an integer type, a number outside its range becomes the nearest within it.
Value scalar_value(const Graph& graph, Type type, const Number& value);
Value list_of(const Graph& graph, Type type, std::span<const Exact> values);
/// The int64 scalar `size`.
Value size_value(const Graph& graph, Dim size);
/// The int64 vector 0, 1, ..., count - 1. It is known if it can be.
Value iota(const Graph& graph, Dim count);

}  // namespace lazuli::onnx_import
