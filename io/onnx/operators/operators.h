// ONNX's operators. docs/onnx.md lists them, and a test compares the two.
#pragma once

#include <array>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "lazuli/io/onnx/operators/call.h"
#include "lazuli/io/onnx/values/elementwise.h"
#include "lazuli/io/onnx/values/movement.h"
#include "lazuli/ops/ops.h"

namespace lazuli::onnx_import {

/// The newest opset whose definitions the translations have been held against.
inline constexpr int64_t kNewestOpset = 29;

struct Outputs {
  // NOLINTBEGIN(google-explicit-constructor)
  Outputs(const TensorRef& only) : values{Value(only)} {}
  Outputs(const Value& only) : values{only} {}
  Outputs(std::vector<Value> all) : values(std::move(all)) {}
  // NOLINTEND(google-explicit-constructor)

  std::vector<Value> values;
};

using In = const Call&;

/// The attributes with which operators of two inputs broadcast before opset 7.
inline constexpr std::string_view kOldBroadcast = "axis broadcast";

/// What an operator makes of a value whose first axis is the batch merged with another, as in [batch·length, width].
enum class Merged : uint8_t {
  kRefused,
  kRowWise,  ///< It works within rows, so the translation can treat the two axes as they are, and its outputs are
             ///< merged.
  kHandled,  ///< The translation looks itself.
};

struct Operator {
  std::string_view name;
  Outputs (*translate)(In in);
  /// Those that the translation honours, as in "axis mode=edge|wrap". Any other, or any other value, is refused.
  std::string_view attributes;
  Merged merged = Merged::kRefused;
};

std::span<const Operator> activation_operators();
std::span<const Operator> arithmetic_operators();
std::span<const Operator> attention_operators();
std::span<const Operator> constant_operators();
std::span<const Operator> convolution_operators();
std::span<const Operator> indexing_operators();
std::span<const Operator> logic_operators();
std::span<const Operator> normalization_operators();
std::span<const Operator> pool_operators();
std::span<const Operator> matmul_operators();
std::span<const Operator> reduction_operators();
std::span<const Operator> resize_operators();
std::span<const Operator> sequence_operators();
std::span<const Operator> shape_operators();
std::span<const Operator> slicing_operators();
std::span<const Operator> softmax_operators();

/// By name.
const std::map<std::string_view, const Operator*>& all_operators();

// What several families share.

template <TensorRef (*kBuild)(const Arg&)>
Outputs unary_builder(In in) {
  return kBuild(in.tensor(0));
}

/// The root of a sum of squares. Where that is 0 its gradient is 0, as that of a norm is.
TensorRef norm_from_squares(const TensorRef& total);
/// For each group along `axes`, a positive number with no gradient. Dividing by it keeps squares from overflowing
/// or vanishing.
TensorRef rescaling_factor(const TensorRef& x, const std::vector<int64_t>& axes);
/// x in the type that the attribute `name` asks a computation to be done in, if that is more precise than its own.
Value in_precision(In in, const char* name, const Value& x);
/// eˣ - 1, which is exact near 0 too.
TensorRef exp_minus_one(const TensorRef& x);
/// The second input, which before opset 7 may start at "axis" of the first instead of ending with it.
Value second_operand(In in);
/// Indices that count from the end of an axis of `size`, counted from its start. Those out of range stay so.
Value normalized_indices(const Value& indices, int64_t size);
/// The shape as the model sees it.
std::vector<Number> onnx_sizes(const Value& x);
/// ONNX's Gather.
Value gathered(const Value& x, const Value& indices, int axis);

}  // namespace lazuli::onnx_import
