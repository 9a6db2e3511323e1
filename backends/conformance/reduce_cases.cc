// Reduce and row kernels, from a few terms to more than one group of threads would take.
#include <absl/strings/str_cat.h>

#include <cmath>

#include "lazuli/backends/conformance/case.h"
#include "lazuli/device/tensor/shape_rules.h"

namespace lazuli::conformance {
namespace {

Case reduce_case(Opcode combine, Tensor input, Tensor result, const char* remark = "") {
  return {absl::StrCat("reduce/", combine == Opcode::kAdd ? "sum " : "max ", input.type.shape.to_string(), " to ",
                       result.type.shape.to_string(), remark),
          {std::move(input), std::move(result)},
          [=](Recorder& recorder, Operands t) {
            recorder.reduce(combine, t[0].shape(), dense_view(t[0]), broadcast_view(t[1], t[0].shape()));
          }};
}

/// Negative and all but distinct, so that a maximum shows a term that was left out or made up.
Tensor negatives(const Shape& shape) {
  return {{DType::kF32, shape}, [](int64_t, uint32_t random) { return -1.0 - (random >> 9); }};
}

void emit_sum_of_formula(Recorder& recorder, Operands t) {
  const View terms = dense_view(recorder.temporary(t[0].type));
  recorder.map(t[0].shape(), {dense_view(t[0]), broadcast_view(t[1], t[0].shape())}, terms,
               [](auto x) { return max(x[0], 0) * x[1]; });
  recorder.reduce(Opcode::kAdd, t[0].shape(), terms, broadcast_view(t[2], t[0].shape()));
}

/// Two reductions side by side, and one that waits for another.
Scalar three_reductions(std::span<const Scalar> x) { return row_sum(x[0] - row_max(x[0])) + row_sum(x[0] * x[0]); }

Case row_case(Tensor input, Tensor result, const char* remark = "") {
  const bool once_a_row = input.type.shape != result.type.shape;
  return {absl::StrCat("row/", input.type.shape.to_string(), " to ", result.type.shape.to_string(), remark),
          {std::move(input), std::move(result)},
          [=](Recorder& recorder, Operands t) {
            recorder.map(
                t[0].shape(), {dense_view(t[0])}, broadcast_view(t[1], t[0].shape()),
                [&](auto x) { return once_a_row ? three_reductions(x) : three_reductions(x) - x[0]; },
                t[0].shape().rank() - 1);
          }};
}

}  // namespace

void add_reduce_cases(Cases& cases) {
  const std::vector<std::pair<Shape, Shape>> reductions = {
      {{kBatch, 3}, {kBatch, 1}}, {{kBatch, 131}, {kBatch, 1}}, {{kBatch, 37}, {37}}, {{kBatch, 9, 5}, {kBatch, 1, 5}},
      {{kBatch, 5, 9}, {5, 1}},   {{kBatch, 131}, {}},          {{2, 20011}, {2, 1}}, {{4099, 5}, {5}},
      {{3, 1031}, {1031}}};
  for (const auto& [from, to] : reductions) {
    cases.push_back(reduce_case(Opcode::kAdd, eighths(from), output(to)));
    cases.push_back(reduce_case(Opcode::kMax, negatives(from), output(to)));
  }
  for (const Opcode combine : {Opcode::kAdd, Opcode::kMax}) {
    cases.push_back(reduce_case(combine, eighths_with({kBatch, 37}, NAN, 50), output({kBatch, 1}), " with NaN"));
  }
  cases.push_back(reduce_case(Opcode::kAdd, eighths({kBatch, 9, 33}), accumulator({33}), ", accumulating"));
  cases.push_back(
      {"reduce/sum of a formula", {eighths({kBatch, 19}), eighths({kBatch, 1}), output({19})}, emit_sum_of_formula});

  for (const Shape& shape : {Shape{kBatch, 2}, {kBatch, 3, 7}, {kBatch, 131}, {3, 1031}, {2, 20011}}) {
    cases.push_back(row_case(eighths(shape), output(shape)));
  }
  cases.push_back(row_case(eighths({kBatch, 37}), output({kBatch, 1})));
  cases.push_back(row_case(eighths({kBatch, 10}), accumulator({kBatch, 10}), ", accumulating"));
  cases.push_back(row_case(eighths_with({kBatch, 19}, NAN, 50), output({kBatch, 19}), " with NaN"));
  cases.push_back({"row/maximum alone",
                   {negatives({kBatch, 21}), eighths_with({kBatch, 21}, NAN, 50), output({kBatch, 1})},
                   [](Recorder& recorder, Operands t) {
                     recorder.map(
                         t[0].shape(), {dense_view(t[0]), dense_view(t[1])}, broadcast_view(t[2], t[0].shape()),
                         [](auto x) { return row_max(x[0] + x[1]); }, 1);
                   }});
}

}  // namespace lazuli::conformance
