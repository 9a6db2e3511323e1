#include "lazuli/ops/sparse/sparse_matmul.h"

#include <array>
#include <optional>
#include <vector>

#include "lazuli/base/status.h"
#include "lazuli/device/kernel/recording.h"
#include "lazuli/device/tensor/shape_rules.h"
#include "lazuli/graph/graph_data.h"
#include "lazuli/ops/shape/concat.h"
#include "lazuli/ops/shape/reshape.h"
#include "lazuli/ops/sparse/sparse_kernels.h"

namespace lazuli {
namespace {

constexpr std::array<std::optional<DType>, 3> kInputTypes = {DType::kI32, kAnyFloat, kAnyFloat};

/// Two inputs, or three with values.
absl::Span<const std::optional<DType>> input_types(Operands inputs) {
  return {kInputTypes.data(), inputs.size() > 2 ? 3U : 2U};
}

std::optional<Operand> values_in(Operands inputs) {
  return inputs.size() > 2 ? std::optional(inputs[2]) : std::nullopt;
}

bool is_stacked(const Shape& indices) { return indices.rank() == 3; }

absl::StatusOr<Shape> spmm_shape(const Shape& indices, const Shape& weights, bool may_be_stacked = true) {
  if (indices.rank() != 2 && !(may_be_stacked && is_stacked(indices)))
    return invalid("the indices must be [batch, k], not %s", indices.to_string());
  if (weights.rank() != 2 || weights.batched())
    return invalid("the weights must be [n, m], not %s", weights.to_string());
  return with_size(indices, indices.rank() - 1, weights[1]);
}

/// Each of the three operations computes one of these parts from the other two, and is linear in both:
///
///   SpMM             dense   from weights and values
///   transposed SpMM  weights from dense and values
///   SDDMM            values  from weights and dense
///
/// So the gradient of an input is the operation that computes that input's part, with the output's gradient in the
/// place of the output.
enum class Part : uint8_t { kWeights, kDense, kValues };

struct Parts {
  TensorRef indices;
  std::array<TensorRef, 3> tensors;  ///< By Part. Absent values are not valid.

  TensorRef& operator[](Part part) { return tensors[static_cast<size_t>(part)]; }
};

/// The inputs, after the indices, of the operation that gives `output`.
std::array<Part, 2> inputs_for(Part output) {
  if (output == Part::kDense) return {Part::kWeights, Part::kValues};
  return output == Part::kWeights ? std::array{Part::kDense, Part::kValues} : std::array{Part::kWeights, Part::kDense};
}

GradientRule gradient_rule(Part output);

/// Adds the operation that computes `output` from the other parts.
TensorRef compute(Part output, Parts parts) {
  std::vector<Arg> inputs = {parts.indices};
  for (const Part part : inputs_for(output)) {
    if (parts[part].valid()) inputs.emplace_back(parts[part]);
  }

  std::shared_ptr<const DeviceOperation> operation = std::make_shared<SparseMatmul>(is_stacked(parts.indices.shape()));
  if (output == Part::kWeights) operation = std::make_shared<SparseMatmulBackward>(parts[output].shape()[0]);
  if (output == Part::kValues) operation = std::make_shared<SampledMatmul>();
  return add_builtin(operation, inputs, gradient_rule(output));
}

GradientRule gradient_rule(Part output) {
  return [output](const Backward& backward) {
    Parts parts = {backward.inputs[0]};
    for (size_t i = 1; i < backward.inputs.size(); ++i) parts[inputs_for(output)[i - 1]] = backward.inputs[i];
    parts[output] = backward.gradient;
    return compute(inputs_for(output)[backward.which - 1], parts);
  };
}

TensorRef add_spmm(absl::Span<const Arg> inputs) {
  return add_indexed(0, {"sparse_matmul", {}, std::make_shared<SparseMatmul>(), gradient_rule(Part::kDense)}, inputs);
}

/// Inputs: several indices [batch, k]. Gives [batch, inputs, k]. It checks each input itself, so that an error names
/// the one that is at fault.
class StackIndices final : public DeviceOperation {
 public:
  explicit StackIndices(int64_t limit) : DeviceOperation("StackIndices", Attributes{{"limit", limit}}), limit_(limit) {}

  absl::StatusOr<TensorType> result_type(Operands inputs) const override {
    return TensorType{DType::kI32, with_axis(inputs[0].shape(), 1, std::ssize(inputs))};
  }

  void emit(Recorder& recorder, Operands inputs, const Operand& output) const override {
    const int64_t slots = inputs[0].shape()[1];
    for (int64_t i = 0; i < std::ssize(inputs); ++i) {
      recorder.check_indices(inputs[i], limit_);
      recorder.copy(inputs[i].shape(), dense_view(inputs[i]),
                    strided_view(output, {output.shape().elements(), 1}, i * slots));
    }
    Recording::of(recorder).mark_as_checked(output, limit_);
  }

 private:
  int64_t limit_;
};

}  // namespace

absl::StatusOr<TensorType> SparseMatmul::result_type(Operands inputs) const {
  LZ_RETURN_IF_ERROR(expect(inputs, input_types(inputs)));
  LZ_ASSIGN_OR_RETURN(const Shape shape, spmm_shape(inputs[0].shape(), inputs[1].shape(), stacked_));
  if (inputs.size() > 2) LZ_RETURN_IF_ERROR(expect_shape("the values", inputs[2], inputs[0].shape()));
  return TensorType{inputs[1].type.dtype, shape};
}

void SparseMatmul::emit(Recorder& recorder, Operands inputs, const Operand& output) const {
  record_sparse(recorder, KernelKind::kSpmm, {inputs[0], inputs[1], output, values_in(inputs)});
}

SparseMatmulBackward::SparseMatmulBackward(int64_t rows)
    : DeviceOperation("SparseMatmulBackward", Attributes{{"rows", rows}}), rows_(rows) {}

absl::StatusOr<TensorType> SparseMatmulBackward::result_type(Operands inputs) const {
  LZ_RETURN_IF_ERROR(expect(inputs, input_types(inputs)));
  const Shape weights = {rows_, last_size(inputs[1].shape())};
  LZ_ASSIGN_OR_RETURN(const Shape shape, spmm_shape(inputs[0].shape(), weights));
  LZ_RETURN_IF_ERROR(expect_shape("the gradient", inputs[1], shape));
  if (inputs.size() > 2) LZ_RETURN_IF_ERROR(expect_shape("the values", inputs[2], inputs[0].shape()));
  return TensorType{inputs[1].type.dtype, weights};
}

void SparseMatmulBackward::emit(Recorder& recorder, Operands inputs, const Operand& output) const {
  record_sparse(recorder, KernelKind::kSpmmTransposed, {inputs[0], output, inputs[1], values_in(inputs)});
}

absl::StatusOr<TensorType> SampledMatmul::result_type(Operands inputs) const {
  LZ_RETURN_IF_ERROR(expect(inputs, kInputTypes));
  LZ_ASSIGN_OR_RETURN(const Shape shape, spmm_shape(inputs[0].shape(), inputs[1].shape()));
  LZ_RETURN_IF_ERROR(expect_shape("the gradient", inputs[2], shape));
  return TensorType{inputs[1].type.dtype, inputs[0].shape()};
}

void SampledMatmul::emit(Recorder& recorder, Operands inputs, const Operand& output) const {
  record_sparse(recorder, KernelKind::kSddmm, {inputs[0], inputs[1], inputs[2], output});
}

TensorRef sddmm(const TensorRef& indices, const TensorRef& table, const TensorRef& dense) {
  return compute(Part::kValues, {indices, {table, dense, {}}});
}

TensorRef stacked_sparse_matmul(const std::vector<TensorRef>& indices, const TensorRef& table,
                                const std::vector<TensorRef>& values) {
  Parts parts = {add_builtin(std::make_shared<StackIndices>(table.shape()[0]),
                             std::vector<Arg>(indices.begin(), indices.end()), /*gradient=*/{})};
  parts[Part::kWeights] = table;
  if (!values.empty()) parts[Part::kValues] = reshape(concat(values, 1), parts.indices.shape());
  return compute(Part::kDense, parts);
}

TensorRef sparse_matmul(const Arg& indices, const Arg& weights) { return add_spmm({indices, weights}); }

TensorRef sparse_matmul(const Arg& indices, const Arg& weights, const Arg& values) {
  return add_spmm({indices, weights, values});
}

}  // namespace lazuli
