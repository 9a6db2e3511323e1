// The table of ONNX operators. Each family has a source file with its translations and its part of the table. To add an
// operator, write a translation, give it a row there, and list it in docs/onnx.md, which a test compares with the
// table.
#pragma once

#include <array>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "lazuli/io/onnx/operators/call.h"
#include "lazuli/io/onnx/values/elementwise.h"
#include "lazuli/io/onnx/values/free_sizes.h"
#include "lazuli/io/onnx/values/movement.h"
#include "lazuli/ops/ops.h"

namespace lazuli::onnx_import {

/// The newest opset against whose definitions the translations have been checked.
inline constexpr int64_t kNewestOpset = 29;

/// What a translation returns. It converts from a single result, which is the usual case.
struct Outputs {
  // NOLINTBEGIN(google-explicit-constructor)
  Outputs(const TensorRef& only) : values{Value(only)} {}
  Outputs(const Value& only) : values{only} {}
  Outputs(std::vector<Value> all) : values(std::move(all)) {}
  // NOLINTEND(google-explicit-constructor)

  std::vector<Value> values;
};

/// The parameter of every translation. in[0] is the node's first input, and in.integer("axis") is an attribute.
using In = const Call&;

/// The attributes with which binary operators broadcast before opset 7.
inline constexpr std::string_view kOldBroadcast = "axis broadcast";

/// How an operator treats an input in which the batch is merged with another axis; see Value::is_merged.
enum class Merged : uint8_t {
  /// The two become one axis of the graph. The model is then compiled for each batch size.
  kFlattened,
  /// The operator works within each row, so the translation can ignore the merge. Its outputs are merged too.
  kRowWise,
  /// The translation handles is_merged itself.
  kHandled,
};

struct Operator {
  std::string_view name;
  Outputs (*translate)(In in);
  /// The supported attributes, separated by spaces. One may list its supported values, as in "axis mode=edge|wrap". Any
  /// other attribute or value is refused before the translation runs.
  std::string_view attributes;
  Merged merged = Merged::kFlattened;
};

std::span<const Operator> activation_operators();
std::span<const Operator> arithmetic_operators();
std::span<const Operator> attention_operators();
std::span<const Operator> constant_operators();
std::span<const Operator> control_operators();
std::span<const Operator> convolution_operators();
std::span<const Operator> indexing_operators();
std::span<const Operator> logic_operators();
std::span<const Operator> matmul_operators();
std::span<const Operator> normalization_operators();
std::span<const Operator> ngram_operators();
std::span<const Operator> pool_operators();
std::span<const Operator> quantized_operators();
std::span<const Operator> random_operators();
std::span<const Operator> recurrent_operators();
std::span<const Operator> reduction_operators();
std::span<const Operator> resize_operators();
std::span<const Operator> sampling_operators();
std::span<const Operator> scatter_operators();
std::span<const Operator> selection_operators();
std::span<const Operator> sequence_operators();
std::span<const Operator> shape_operators();
std::span<const Operator> signal_operators();
std::span<const Operator> slicing_operators();
std::span<const Operator> softmax_operators();

/// The operators of all families, by name. That of one outside the standard domain starts with its domain.
const std::map<std::string_view, const Operator*>& all_operators();

// Helpers that several families use.

/// The translation of an operator that is exactly one of the graph's unary operations.
template <TensorRef (*kBuild)(const Arg&)>
Outputs unary_builder(In in) {
  return kBuild(in.tensor(0));
}

/// The second input of a binary operator. Before opset 7, its axes may be aligned with the first input's from the
/// attribute "axis" on, instead of from the end. This reshapes it so that ordinary broadcasting does the same.
Value second_operand(In in);
/// ONNX's MatMul.
Value numpy_matmul(const Value& a, const Value& b);

/// The square root of a sum of squares. Its gradient at 0 is 0, as that of a norm is.
TensorRef norm_from_squares(const TensorRef& total);

/// For each group of elements along `axes`, a positive number without a gradient. Dividing x by it keeps the squares of
/// the elements from overflowing or underflowing.
TensorRef rescaling_factor(const TensorRef& x, const std::vector<int64_t>& axes);
/// Casts x to f64 if the attribute `name`, such as "stash_type", asks for double. Less precision than x has is never
/// used.
Value in_precision(In in, const char* name, const Value& x);

/// Adds `size` to negative indices, which ONNX counts from the end of an axis. Indices out of range are left as they
/// are, so that the operation which uses them reports them.
Value normalized_indices(const Value& indices, Dim size);
/// The same, but a known index that is out of range is refused now, instead of failing a run.
Value checked_indices(const Value& indices, Dim size);

/// The last axis of `coordinates` has one for each of the axes [begin, end) of `shape`. This gives the positions along
/// those axes once they are flattened, with size 1 on that last axis.
Value row_numbers(const Value& coordinates, const Shape& shape, int begin, int end);

/// ONNX's GatherElements, which is torch.gather.
Value gathered_elements(const Value& x, const Value& signed_indices, int axis);

/// ONNX's Gather.
Value gathered(const Value& x, const Value& indices, int axis);

/// The shape of x as the model sees it, in which a merged batch is a single axis.
Shape onnx_shape(const Value& x);
/// x in that shape.
Value unmerged(const Value& x);

}  // namespace lazuli::onnx_import
