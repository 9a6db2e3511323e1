#include <array>
#include <utility>

#include "lazuli/backends/conformance/case.h"
#include "lazuli/device/kernel/recording.h"

namespace lazuli::conformance {
namespace {

constexpr int64_t kChainRows = 9;
constexpr int64_t kChainWidth = 24;

void record_lookup(Recorder& recorder, KernelKind kind, const Operand& indices, const Operand& table,
                   const Operand& dense) {
  const int64_t slots = indices.shape()[1];
  const std::array views = {strided_view(table, {0, 0, 1}), strided_view(dense, {kChainWidth, 0, 1})};
  const int input = kind == KernelKind::kSpmm ? 0 : 1;
  Kernel kernel = make_kernel(kind, {kBatch, slots, kChainWidth}, {strided_view(indices, {slots, 1, 0}), views[input]},
                              {views[1 - input]});
  Recording::of(recorder).indexed(std::move(kernel), indices, kChainRows, kChainWidth);
}

/// Tensors: indices, buckets, a table, and then the results: the sums of its rows less their maximum, added up over the
/// batch and by bucket.
void emit_sparse_layer(Recorder& recorder, Operands t) {
  const Shape rows = {kBatch, kChainWidth};
  const Operand sums = recorder.temporary({DType::kF32, rows});
  const Operand maxima = recorder.temporary({DType::kF32, {kBatch, 1}});
  const Operand centred = recorder.temporary({DType::kF32, rows});
  record_lookup(recorder, KernelKind::kSpmm, t[0], t[2], sums);
  recorder.reduce(Opcode::kMax, rows, {dense_view(sums)}, broadcast_view(maxima, rows), [](auto x) { return x[0]; });
  recorder.map(rows, {dense_view(sums), broadcast_view(maxima, rows)}, dense_view(centred),
               [](auto x) { return x[0] - x[1]; });
  recorder.reduce(Opcode::kAdd, rows, {dense_view(centred)}, broadcast_view(t[3], rows), [](auto x) { return x[0]; });
  record_lookup(recorder, KernelKind::kSpmmTransposed, t[1], t[4], centred);
}

/// Tensors: long samples, and then each of their rows less its sum, and the sum of all rows.
void emit_long_samples(Recorder& recorder, Operands t) {
  const Shape& domain = t[0].shape();
  const Operand sums = recorder.temporary({DType::kF32, {kBatch, domain[1], 1}});
  recorder.reduce(Opcode::kAdd, domain, {dense_view(t[0])}, broadcast_view(sums, domain), [](auto x) { return x[0]; });
  recorder.map(domain, {dense_view(t[0]), broadcast_view(sums, domain)}, dense_view(t[1]),
               [](auto x) { return x[0] - x[1]; });
  recorder.reduce(Opcode::kAdd, domain, {dense_view(t[0])}, broadcast_view(t[2], domain), [](auto x) { return x[0]; });
}

/// Tensors: a layer's input and its output's gradient, and then the gradients of its weights and its bias.
void emit_layer_gradients(Recorder& recorder, Operands t) {
  const int64_t rows = t[0].shape()[1];
  const int64_t inputs = t[0].shape()[2];
  const int64_t outputs = t[1].shape()[2];
  recorder.matmul({kBatch, rows, inputs, outputs}, strided_view(t[0], {rows * inputs, inputs, 1, 0}),
                  strided_view(t[1], {rows * outputs, outputs, 0, 1}), strided_view(t[2], {0, 0, outputs, 1}));
  recorder.reduce(Opcode::kAdd, t[1].shape(), {dense_view(t[1])}, broadcast_view(t[3], t[1].shape()),
                  [](auto x) { return x[0]; });
}

}  // namespace

void add_chain_cases(Cases& cases) {
  const Shape table = {kChainRows, kChainWidth};
  const Shape long_samples = {kBatch, 5, 1028};
  cases.push_back({"chain/a sparse layer with sums over the batch",
                   {indices({kBatch, 5}, kChainRows), indices({kBatch, 1}, kChainRows), eighths(table),
                    output({kChainWidth}), accumulator(table)},
                   emit_sparse_layer});
  cases.push_back(
      {"chain/rows of long samples", {eighths(long_samples), output(long_samples), output({1028})}, emit_long_samples});
  cases.push_back({"chain/gradients of weights and bias",
                   {eighths({kBatch, 17, 12}), eighths({kBatch, 17, 20}), output({12, 20}), output({20})},
                   emit_layer_gradients});
}

}  // namespace lazuli::conformance
