#include "lazuli/tests/kernel_passes/kernels.h"

#include <absl/strings/str_replace.h>

#include "lazuli/ops/sparse/sparse_kernels.h"

namespace lazuli::testing {
namespace {

class TestOperation final : public DeviceOperation {
 public:
  TestOperation() : DeviceOperation("Test") {}
  absl::StatusOr<TensorType> result_type(Operands inputs) const override { return inputs[0].type; }
  void emit(Recorder& /*recorder*/, Operands /*inputs*/, const Operand& /*output*/) const override {}
};

}  // namespace

Kernels::Kernels() { operations.steps.push_back({.operation = std::make_shared<TestOperation>()}); }

Operand Kernels::add_tensor(const std::string& name, const Shape& shape, TensorRole role) {
  plan_.tensors.push_back({.type = {DType::kF32, shape}, .role = role, .name = name});
  return {.tensor = static_cast<int>(plan_.tensors.size()) - 1, .type = plan_.tensors.back().type};
}

Operand Kernels::external(const std::string& name, const Shape& shape) {
  return add_tensor(name, shape, TensorRole::kExternal);
}

Operand Kernels::result(const std::string& name, const Shape& shape) {
  return add_tensor(name, shape, TensorRole::kResult);
}

Operand Kernels::temporary(const std::string& name, const Shape& shape) {
  return add_tensor(name, shape, TensorRole::kTemporary);
}

Operand Kernels::map(const Operand& y, Opcode opcode, const Operand& x) {
  recorder.map(y.shape(), {broadcast_view(x, y.shape())}, dense_view(y),
               [&](auto loads) { return scalar::unary(opcode, loads[0]); });
  return y;
}

Operand Kernels::map(const Operand& y, Opcode opcode, const Operand& a, const Operand& b) {
  recorder.map(y.shape(), {broadcast_view(a, y.shape()), broadcast_view(b, y.shape())}, dense_view(y),
               [&](auto loads) { return scalar::binary(opcode, loads[0], loads[1]); });
  return y;
}

Operand Kernels::sum(const Operand& y, const Operand& x) {
  recorder.reduce(Opcode::kAdd, x.shape(), dense_view(x), broadcast_view(y, x.shape()));
  return y;
}

Operand Kernels::matmul(const Operand& y, const Operand& a, const Operand& b) {
  const int64_t k = b.shape()[0];
  const int64_t n = b.shape()[1];
  recorder.matmul({a.shape()[0], k, n}, strided_view(a, {k, 1, 0}), strided_view(b, {0, n, 1}),
                  strided_view(y, {n, 0, 1}));
  return y;
}

Operand Kernels::spmm(const Operand& y, const Operand& indices, const Operand& table) {
  record_sparse(recorder, KernelKind::kSpmm, {indices, table, y});
  return y;
}

Operand Kernels::spmm_transposed(const Operand& table, const Operand& indices, const Operand& dense) {
  record_sparse(recorder, KernelKind::kSpmmTransposed, {indices, table, dense});
  return table;
}

Operand Kernels::indices(const std::string& name) {
  Operand operand = external(name, {kBatch, 8});
  operand.type.dtype = plan_.tensors.back().type.dtype = DType::kI32;
  recording.mark_as_checked(operand, kTestTableRows);
  return operand;
}

Plan& Kernels::plan() {
  if (!is_recorded_) plan_.phases.push_back({.kernels = std::move(recording).kernels()});
  is_recorded_ = true;
  return plan_;
}

std::string Kernels::listing() {
  const std::string text = absl::StrReplaceAll(describe(plan(), operations), {{"\"", ""}, {" for Test", ""}});
  const std::string heading = "phase 1\n";
  const bool has_one_plain_phase = plan().phases.size() == 1 && text.starts_with(heading);
  return '\n' + text.substr(has_one_plain_phase ? heading.size() : 0);
}

std::string Kernels::kinds() {
  std::string text;
  for (const Phase& phase : plan().phases) {
    if (!text.empty()) text += " |";
    for (const Kernel& kernel : phase.kernels) text += (text.empty() ? "" : " ") + std::string(name_of(kernel.kind));
  }
  return text;
}

lz_convolution small_convolution(int64_t padding) {
  const lz_spatial_axis axis = {.input_size = 8,
                                .kernel_size = 3,
                                .output_size = 6 + 2 * padding,
                                .stride = 1,
                                .padding = padding,
                                .dilation = 1};
  return {.spatial_rank = 1, .groups = 1, .input_channels = 4, .output_channels = 16, .axes = {axis}};
}

}  // namespace lazuli::testing
