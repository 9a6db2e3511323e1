// An ONNX tensor during the import: a tensor of the graph, or elements that are known already.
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

/// The floats come first. Those of 16 bits are held and computed in f32, and only a cast rounds them.
enum class Type : uint8_t {
  kFloat,
  kFloat16,
  kBfloat16,
  kDouble,
  kInt64,  ///< int64.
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
DType dtype_of(Type type);

/// Larger tensors are left to the graph.
inline constexpr int64_t kMaxKnownElements = int64_t{1} << 20;

/// Whether a tensor of `shape` is small enough to be known. A shape that is beyond all limits is refused.
bool can_be_known(const Shape& shape);

class Value {
 public:
  /// These refuse a tensor that is not valid, with its graph's error.
  Value(const TensorRef& tensor);  // NOLINT(google-explicit-constructor)
  Value(Type type, const TensorRef& tensor);

  /// Known elements, by their coordinates. With a batch they are those of one sample, and hold for each.
  static Value tabulate(const Graph& graph, Type type, const Shape& shape,
                        absl::FunctionRef<Number(const Sizes& place)> element);
  static Value stored(const Graph& graph, Type type, const Array& elements);

  const Graph& graph() const { return graph_; }
  Type type() const { return type_; }
  bool is_float() const { return is_float_type(type_); }
  const Shape& shape() const { return shape_; }
  int rank() const { return shape_.rank(); }
  /// These refuse an axis that is out of range.
  int axis(int64_t from_either_end) const { return require(resolve_axis(from_either_end, shape_)); }
  int64_t size(int64_t from_either_end) const { return shape_[axis(from_either_end)]; }
  /// It refuses the batch too.
  int64_t fixed_size(int64_t from_either_end) const {
    return shape_[require(resolve_fixed_axis(from_either_end, shape_))];
  }

  /// A tensor without elements is always known.
  bool is_known() const { return known_ != nullptr; }
  /// Refuses a value that is not known.
  std::span<const Number> numbers() const;
  /// A known element, at a place in any shape that this one broadcasts to.
  Number at(const Sizes& place) const;
  /// The value of all elements, if they are known and alike.
  std::optional<double> uniform() const;

  /// In dtype_of(type()). Known elements enter the graph as a constant or a frozen parameter. An integer that i32
  /// cannot hold is refused if it is known, and else fails the run.
  TensorRef tensor() const;

  /// Whether these are integers that i32 may be unable to hold. See integers.h.
  bool is_wide() const;
  /// The elements in f64, with no check.
  TensorRef wide_tensor() const;
  /// One of those two, whichever holds the elements as they are. It serves for moving them.
  TensorRef storage_tensor() const { return is_wide() ? wide_tensor() : tensor(); }
  /// `tensor`, which holds these elements in other places, as a value of this type.
  Value rearranged_as(const TensorRef& tensor) const;
  /// The same elements as another type that has the same dtype.
  Value retyped(Type type) const;
  /// wide_tensor(), but a run fails at an integer that has been lost.
  TensorRef checked_wide_tensor() const;

  /// What the model calls it, if it is a node's output. It serves for messages.
  std::string name;
  /// For wide integers: the nodes that computed them, the last one first. The error of a run names them.
  std::string origin;
  /// Whether ONNX sees the first two axes, the batch and a fixed one, as one.
  bool is_merged = false;
  /// If set, ONNX sees this sequence of tensors, and the rest means nothing.
  std::shared_ptr<const std::vector<Value>> items;

 private:
  struct Known {
    std::vector<Number> numbers;
    TensorRef tensor;
  };

  Value(const Graph& graph, Type type, Shape shape, Known known);

  Graph graph_;
  Type type_;
  Shape shape_;
  TensorRef tensor_;
  std::shared_ptr<Known> known_;
};

/// A known scalar, and the list 0, 1, ..., count - 1.
Value scalar_value(const Graph& graph, Type type, double value);
Value arange(const Graph& graph, int64_t count);
/// A known list.
Value list_of(const Graph& graph, Type type, std::span<const double> values);

/// `x`, which has the rank of `shape`, repeated along its axes of size 1.
TensorRef repeated_to(TensorRef x, const Shape& shape);

}  // namespace lazuli::onnx_import
