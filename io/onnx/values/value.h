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

namespace lazuli::onnx_import {

/// ONNX's element types, with the floats first. Floats of 16 bits are stored and computed in f32, and only a cast
/// rounds them.
enum class Type : uint8_t {
  kFloat,
  kFloat16,
  kBfloat16,
  kDouble,
  kInt64,
  kBool,
  kInt8,
  kInt16,
  kInt32,
  kUint8,
  kUint16,
  kUint32,
  kUint64,
};

inline bool is_float_type(Type type) { return type <= Type::kDouble; }
inline bool is_16_bit_float(Type type) { return type == Type::kFloat16 || type == Type::kBfloat16; }
/// The graph's type for `type`. All integer types, and bool, map to i32.
DType dtype_of(Type type);

/// Larger tensors are never folded, but are computed by the graph.
inline constexpr int64_t kMaxKnownElements = int64_t{1} << 20;

/// Whether a tensor of `shape` is small enough to be known. Refuses a shape that no tensor may have.
bool can_be_known(const Shape& shape);

class Value {
 public:
  /// These wrap a tensor of the graph. If building the graph has failed, they throw that error.
  Value(const TensorRef& tensor);  // NOLINT(google-explicit-constructor)
  Value(Type type, const TensorRef& tensor);

  /// Makes a known value by calling `element` for each index, in row-major order. If `shape` has the batch, only one
  /// sample is computed, and it stands for all of them.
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
  int64_t size(int64_t signed_axis) const { return shape_[axis(signed_axis)]; }
  /// Like size(), but also refuses the batch axis.
  int64_t fixed_size(int64_t signed_axis) const { return shape_[require(resolve_fixed_axis(signed_axis, shape_))]; }

  /// A tensor without elements is always known, since the graph cannot hold one.
  bool is_known() const { return known_ != nullptr; }
  /// The elements in row-major order. Refuses a value that is not known.
  std::span<const Number> numbers() const;
  /// A known element. `index` may belong to any shape that this one broadcasts to.
  Number at(const Sizes& index) const;
  /// If all elements are known and are the same plain number, that number.
  std::optional<double> uniform() const;

  /// The value as a tensor of dtype_of(type()). Known elements enter the graph as a constant or a frozen parameter. An
  /// integer that does not fit in i32 is refused now if it is known, and otherwise fails the run.
  TensorRef tensor() const;

  /// Whether these are integers that may not fit in i32. The graph holds those in f64; see integers.h.
  bool is_wide() const;
  /// The value as a tensor of f64, without any check.
  TensorRef wide_tensor() const;
  /// Like wide_tensor(), but a run fails if an integer is poison.
  TensorRef checked_wide_tensor() const;
  /// The tensor that holds the elements without loss. Use it for operations that only move elements.
  TensorRef storage_tensor() const { return is_wide() ? wide_tensor() : tensor(); }
  /// Wraps the result of such an operation, keeping this value's type and origin.
  Value rearranged_as(const TensorRef& tensor) const;

  /// The same elements under another ONNX type, which must map to the same dtype.
  Value retyped(Type type) const;

  /// The model's name for this value, if it is the output of a node. Error messages use it.
  std::string name;
  /// For wide integers, the nodes that computed them, starting with the last. A run that fails on one names them.
  std::string origin;
  /// Whether the model has merged the batch with a fixed axis. ONNX then sees [batch * n, ...], whereas shape() is
  /// [batch, n, ...], because the graph keeps the batch as an axis of its own.
  bool is_merged = false;
  /// If this is set, the value is an ONNX sequence of these tensors, and all other members are meaningless.
  std::shared_ptr<const std::vector<Value>> items;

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

// These three make known values.

Value scalar_value(const Graph& graph, Type type, double value);
Value list_of(const Graph& graph, Type type, std::span<const double> values);
/// The int64 vector 0, 1, ..., count - 1.
Value arange(const Graph& graph, int64_t count);

/// Broadcasts `x`, which must already have the rank of `shape`, along its axes of size 1.
TensorRef repeated_to(TensorRef x, const Shape& shape);

}  // namespace lazuli::onnx_import
